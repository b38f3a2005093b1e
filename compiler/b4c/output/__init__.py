"""Makes a folder hold a map of files, or says how it differs from one."""
