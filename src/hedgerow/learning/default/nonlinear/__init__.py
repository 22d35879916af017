"""What `auto` adds to the linear default: more members, and the weighing of them all."""
