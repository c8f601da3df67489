"""The bundled codecs by their fingerprints. Users' files depend on these weights, so a better model gets a new name."""

BUNDLED_WRITERS = {bytes.fromhex("158da83acf3a1b1992b58ab7b90f2b92"): "codec-v1"}
