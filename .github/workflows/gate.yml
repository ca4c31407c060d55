# The merge gate, for any repository to call. docs/github.md explains it.
name: gate

on:
  workflow_call:
    inputs:
      directory:
        description: The folder that holds harness.yaml.
        type: string
        default: .
      submodules:
        description: "`true` or `recursive`, if a kernel or your own build reads one that is no pin."
        type: string
        default: "false"
      tier:
        type: string
        default: pr
      anchor:
        description: An older commit or tag to time against as well.
        type: string
        default: ""
      anchor-pin:
        description: Or an older value of a pin, as NAME=REV.
        type: string
        default: ""
      python:
        description: A Python of 3.11 or newer, which every runner has.
        type: string
        default: python3

jobs:
  plan:
    name: plan
    # Under that event the checkout is not the change, which would pass unseen.
    if: github.event_name != 'pull_request_target'
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read
    outputs:
      artifact: kernels-plan-${{ github.run_attempt }}
      build: ${{ steps.plan.outputs.build }}
      run: ${{ steps.plan.outputs.run }}
      has_build: ${{ steps.plan.outputs.has_build }}
      has_run: ${{ steps.plan.outputs.has_run }}
    env:
      # A label vouches for the commit that it was put on, and for none that is pushed later.
      LABEL: ${{ github.event.action == 'labeled' && github.event.label.name || '' }}
    steps:
      - &project
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          path: project
          fetch-depth: 0
          submodules: ${{ inputs.submodules }}
          persist-credentials: false
      - &source
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: .kernel-harness
          persist-credentials: false
      - &install
        uses: ./.kernel-harness
        with:
          python: ${{ inputs.python }}
      - id: plan
        name: Plan
        working-directory: project/${{ inputs.directory }}
        env:
          # A pull request is checked out as a merge into its base. Other events check everything.
          BASE: ${{ github.event_name == 'pull_request' && 'HEAD^1' || github.event.merge_group.base_sha || 'HEAD' }}
          ALL: ${{ github.event_name != 'pull_request' && github.event_name != 'merge_group' || '' }}
          DRAFT: ${{ github.event.pull_request.draft || '' }}
          # Only a change that has passed, with its label, gets into the merge queue.
          ACCEPT: ${{ github.event_name == 'merge_group' || env.LABEL == 'accept-policy' || '' }}
          WITHHOLD: ${{ github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository && !(contains(fromJSON('["accept-policy", "run-on-gpus"]'), env.LABEL) && contains(github.event.pull_request.labels.*.name, 'run-on-gpus')) || '' }}
          TIER: ${{ inputs.tier }}
          ANCHOR: ${{ inputs.anchor }}
          ANCHOR_PIN: ${{ inputs.anchor-pin }}
        run: >-
          kernel-harness plan --github --out "$RUNNER_TEMP/plan.json" --base "$BASE" --tier "$TIER"
          ${ALL:+--all} ${DRAFT:+--draft} ${ACCEPT:+--accept-policy} ${WITHHOLD:+--withhold-gpus}
          ${ANCHOR:+--anchor "$ANCHOR"} ${ANCHOR_PIN:+--anchor-pin "$ANCHOR_PIN"}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: kernels-plan-${{ github.run_attempt }}
          path: ${{ runner.temp }}/plan.json
          if-no-files-found: error

  build:
    name: ${{ matrix.job }}
    needs: plan
    if: needs.plan.outputs.has_build == 'true'
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.build) }}
    runs-on: ${{ matrix.runs_on }}
    continue-on-error: ${{ matrix.advisory }}
    timeout-minutes: 180
    permissions:
      contents: read
    env:
      JOB: ${{ matrix.job }}
      # A project's own build can only be run at the path that it was built at.
      KERNEL_HARNESS_WORKSPACES: &workspaces /tmp/kernel-harness-workspaces
    steps:
      - *project
      - *source
      - uses: ./.kernel-harness
        with:
          python: ${{ inputs.python }}
          torch: ${{ matrix.own_build }}
      - &fetch-plan
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ needs.plan.outputs.artifact }}
          path: ${{ runner.temp }}
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: |
            ~/.cache/kernel-harness/v1/builds
            ~/.cache/kernel-harness/v1/notes
            /tmp/kernel-harness-workspaces
          key: kernel-harness-${{ matrix.job }}-${{ github.run_id }}
          restore-keys: kernel-harness-${{ matrix.job }}-
      - name: Verify, or build and inspect
        working-directory: project/${{ inputs.directory }}
        run: kernel-harness job "$JOB" --plan "$RUNNER_TEMP/plan.json" --out "$RUNNER_TEMP/out"
      - if: ${{ !cancelled() && matrix.libraries != '' }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: kernels-libraries-${{ matrix.job }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/out
          retention-days: 7
      # Every attempt keeps its own, so that a second try cannot bury a wrong result.
      - &keep-results
        if: always()
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: kernels-results-${{ matrix.job }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/out/results

  run:
    name: ${{ matrix.job }}
    needs: [plan, build]
    # One broken build does not hold up the other kernels, and timing can overrule an inspection.
    if: ${{ !cancelled() && needs.plan.outputs.has_run == 'true' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.run) }}
    runs-on: ${{ matrix.runs_on }}
    continue-on-error: ${{ matrix.advisory }}
    timeout-minutes: 180
    permissions:
      contents: read
    env:
      JOB: ${{ matrix.job }}
      KERNEL_HARNESS_WORKSPACES: *workspaces
    steps:
      - *source
      - uses: ./.kernel-harness
        with:
          python: ${{ inputs.python }}
          torch: true
      - *fetch-plan
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: kernels-libraries-${{ matrix.libraries }}-*
          path: ${{ runner.temp }}/built
      - name: Test and time
        run: >-
          kernel-harness job "$JOB" --plan "$RUNNER_TEMP/plan.json"
          --built "$RUNNER_TEMP/built" --out "$RUNNER_TEMP/out"
      - *keep-results

  # The required check. It goes by the results and the plan, so a job that left none blocks.
  # It has the caller's permissions: with `pull-requests: write`, it comments.
  gate:
    # A draft is allowed more, so its pass must not stand in for the required check.
    name: ${{ github.event.pull_request.draft && 'gate (draft)' || 'gate' }}
    needs: [plan, build, run]
    if: always()
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - *source
      - *install
      - if: needs.plan.result == 'success'
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ needs.plan.outputs.artifact }}
          path: ${{ runner.temp }}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: kernels-results-*
          path: ${{ runner.temp }}/results
      - name: Judge
        if: always()
        working-directory: ${{ runner.temp }}
        run: kernel-harness gate results --plan plan.json --out verdict
      - name: Draw the page
        if: ${{ !cancelled() }}
        working-directory: ${{ runner.temp }}
        run: kernel-harness report verdict --html verdict/report.html
      - id: page
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: kernels-report-${{ github.run_attempt }}
          path: ${{ runner.temp }}/verdict
      - name: Report
        if: ${{ !cancelled() }}
        working-directory: ${{ runner.temp }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
          PULL: ${{ github.event.pull_request.number }}
          PAGE: ${{ steps.page.outputs.artifact-url }}
        run: kernel-harness report verdict --github --link "$PAGE" ${PULL:+--comment "$PULL"}
