"""An assistant that files expense claims."""
