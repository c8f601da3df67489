"""Finding data sets on disk, and making training clips and validation frames of them."""
