# coreml
