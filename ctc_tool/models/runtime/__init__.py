"""Network inference: LiteRT or Keras behind the `Predictor` interface."""
