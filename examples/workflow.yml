# Copy to .github/workflows/, and record the baseline once:
#   opconform run my_target.py --baseline opconform-baseline.json --update-baseline
name: opconform

on: [push, pull_request]

permissions:
  contents: read

jobs:
  conformance:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Set the repository variable OPCONFORM_URL to opconform's git URL, ending in @ and a commit.
      - run: pip install . "git+$OPCONFORM_URL"
        env:
          OPCONFORM_URL: ${{ vars.OPCONFORM_URL }}
      # Writes the step summary and annotations, and fails on anything that the baseline lacks.
      - run: opconform run my_target.py --baseline opconform-baseline.json
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: opconform-report
          path: opconform-report/
