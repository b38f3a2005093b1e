# For an app below the repository's root, add `args: [--cwd, path/to/app]`.
- id: b4c-check
  name: b4c check
  description: Report mistakes in the app.
  entry: b4c check
  language: python
  pass_filenames: false
  always_run: true
- id: b4c-typegen
  name: b4c typegen --check
  description: Fail if the committed stubs are out of date.
  entry: b4c typegen --check
  language: python
  pass_filenames: false
  always_run: true
- id: b4c-drift
  name: b4c build --check
  description: Fail if the committed bundles are out of date.
  entry: b4c build --check
  args: [--out, deploy]
  language: python
  pass_filenames: false
  always_run: true
