- id: ruleroute
  name: ruleroute
  description: Validates the rule files, without a database.
  entry: ruleroute explain --no-db
  language: python
  files: \.(ya?ml|json|sql)$
  pass_filenames: false
- id: ruleroute-lint
  name: ruleroute lint
  description: Finds rules that contradict each other or never fail, without a database.
  entry: ruleroute lint --no-db
  language: python
  files: \.(ya?ml|json|sql)$
  pass_filenames: false
