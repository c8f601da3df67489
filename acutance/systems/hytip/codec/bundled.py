"""The bundled codecs by their fingerprints. Users' files depend on these weights, so a better model gets a new name."""

BUNDLED_WRITERS = {bytes.fromhex("72806c7444776a4243a59afed9cd1aa3"): "codec-v1"}
