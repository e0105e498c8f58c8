"""The model file: one safetensors file whose metadata holds a JSON header."""
