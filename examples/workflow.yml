# Copy to .github/workflows/. Add opconform as a submodule, which pins its commit, and record the baseline:
#   git submodule add URL_OF_OPCONFORM .github/opconform
#   opconform run my_target.py --baseline opconform-baseline.json --update-baseline
# Pull requests from forks get no variables or secrets, so this file uses none. The URL must be public.
name: opconform

on: [push, pull_request]

permissions:
  contents: read

jobs:
  conformance:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install . ./.github/opconform
      # Writes the step summary and annotations, and fails on anything that the baseline lacks.
      - run: opconform run my_target.py --baseline opconform-baseline.json
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: opconform-report
          path: opconform-report/
