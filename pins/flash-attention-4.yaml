pypi: flash-attn-4
version: "4.0.0b43"
sha256: "9eccbcce28fb96baf373bf02681f45a465c72b5b478d8656592280c7ce6db2ff"
