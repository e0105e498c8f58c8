# For a CPU: 32 rows a shot in place of 512, and a twentieth of SGD's steps.
model:
  init_args:
    method:
      init_args:
        rows: 32
        shorten: 20
