"""The audit from inside an Opacus loop."""
