"""What an agent can do beyond calling its own tools. One module each, behind `base.Capability`."""
