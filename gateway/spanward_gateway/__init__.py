"""The edge: frames in, verdicts out, and everything on to the cloud. It never imports torch."""
