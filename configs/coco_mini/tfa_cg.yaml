# For a CPU: 32 rows a shot in place of 512. Full steps can diverge from a fitted base head, so they are searched.
model:
  init_args:
    method:
      init_args:
        rows: 32
        solver:
          init_args:
            search: true
