"""Written rules that the official checker leaves alone, and likely mistakes. Waivers are not public, so these warn."""
