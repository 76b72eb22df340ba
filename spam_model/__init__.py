"""From the bytes of a message to its score, and from sorted mail to a model."""

import os

# ONNX Runtime reports to its makers over HTTPS unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
