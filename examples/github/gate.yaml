# Fails a pull request that makes your service slower. Copy it to .github/workflows/, and change `env`.
name: Performance gate

on: pull_request

permissions:
  contents: read

env:
  # What pip installs signallab from, such as git+https://HOST/signallab.git@COMMIT. Set this
  # variable in the repository's settings. signallab is not on PyPI.
  SOURCE: ${{ vars.SIGNALLAB_SOURCE }}
  # Builds your service and runs it on $PORT. It is run once in each version's checkout.
  START: python3 -m http.server --bind 127.0.0.1 "$PORT"
  # The request that is measured, and how many are sent each second.
  URL_PATH: /
  RATE: 100
  # How much worse the pull request may be, in percent.
  TOLERANCE: 10

jobs:
  gate:
    # Both versions run on one machine, in turns, so its speed does not matter.
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - name: Check out the target branch
        uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: old
          persist-credentials: false

      - name: Check out the pull request, merged into it
        uses: actions/checkout@v5
        with:
          path: new
          persist-credentials: false

      - name: Install signallab
        run: |
          python3 -m venv "$RUNNER_TEMP/signallab"
          "$RUNNER_TEMP/signallab/bin/pip" install --quiet "${SOURCE:?Set SIGNALLAB_SOURCE}"

      - name: Start both versions
        run: |
          (cd old && PORT=8001 exec bash -ec "$START") > old.log 2>&1 &
          (cd new && PORT=8002 exec bash -ec "$START") > new.log 2>&1 &
          for port in 8001 8002; do
            curl --fail --no-progress-meter --output /dev/null --max-time 10 \
              --retry 300 --retry-delay 1 --retry-max-time 300 --retry-all-errors \
              "http://127.0.0.1:$port$URL_PATH"
          done

      # Add --strict to fail also when the time runs out before the verdict is known.
      - name: Gate
        run: |
          "$RUNNER_TEMP/signallab/bin/signallab" gate \
            "http://127.0.0.1:8001$URL_PATH" "http://127.0.0.1:8002$URL_PATH" \
            --rate "$RATE" --tolerance "$TOLERANCE" --junit gate.xml --markdown gate.md

      - name: Show the verdict
        if: always() && hashFiles('gate.md') != ''
        run: cat gate.md >> "$GITHUB_STEP_SUMMARY"

      - name: Keep the results and both logs
        if: always()
        uses: actions/upload-artifact@v5
        with:
          name: gate
          path: |
            gate.xml
            old.log
            new.log
