"""From the bytes of a file to the few facts that analysis needs. The only users of libcst."""
