"""The HDF5 run file: writer, reader and summaries."""
