"""Perfetto's protobuf traces. `container` recognizes a file and `reader` reads it."""
