# For a CPU: 32 rows a shot in place of 512.
model:
  init_args:
    method:
      init_args:
        rows: 32
