"""The gRPC services. Protobuf messages are converted here, and go no further."""
