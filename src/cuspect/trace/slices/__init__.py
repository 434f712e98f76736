"""Tables of events chosen by the user, in the form of CCCL's compile-time benchmark."""
