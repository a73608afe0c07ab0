from hdmf_zarr.formats.layout_words import codec_names, layout_words


def test_only_what_bears_on_the_size_is_named():
    codecs = [
        {"name": "transpose", "configuration": {"order": [1, 0]}},
        {"name": "bytes"},
        {"name": "numcodecs.blosc", "configuration": {"cname": "zstd", "clevel": 5, "shuffle": 2, "blocksize": 0}},
        {"name": "crc32c"},
    ]
    words = layout_words([4, 2], None, codec_names(codecs))
    assert words == "chunks (4, 2), transpose(1, 0) + blosc(zstd, 5, bitshuffle)"
    assert layout_words([4], [8], []) == "chunks (4,), shards (8,), uncompressed"
