"""The published methods behind the `lux`, `g-tas`, `i-tas` and `s-tas` presets."""
