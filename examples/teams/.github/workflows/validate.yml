---
# Reviews each pull request with cpuburst.node.validate, and posts the result as a comment.
# Commit the collection to collections/, or name its source in requirements.yml.
# If there is a pods.json, from `kubectl get pods -A -o json`, the comment also counts the containers that change.
name: Validate the CPU burst policy

"on": pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  validate:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    env:
      ANSIBLE_COLLECTIONS_PATH: ${{ github.workspace }}/collections
    steps:
      - uses: actions/checkout@v5
        with:
          # The pull request's merge commit, and its first parent, which is the target branch.
          fetch-depth: 2
          persist-credentials: false

      - name: Install Ansible and the collection
        run: |
          python3 -m venv "$RUNNER_TEMP/ansible"
          "$RUNNER_TEMP/ansible/bin/pip" install --quiet 'ansible-core>=2.18'
          echo "$RUNNER_TEMP/ansible/bin" >>"$GITHUB_PATH"
          if [ -f requirements.yml ]; then
            "$RUNNER_TEMP/ansible/bin/ansible-galaxy" collection install -r requirements.yml
          fi

      - name: Record the target branch as the baseline
        # A pull request that mends a broken branch must be able to pass.
        continue-on-error: true
        run: |
          git worktree add "$RUNNER_TEMP/base" HEAD^1
          cd "$RUNNER_TEMP/base"
          ansible-playbook -i inventory cpuburst.node.validate -e cpuburst_json_file="$RUNNER_TEMP/base.json"

      - name: Validate the pull request
        run: |
          options=(-e cpuburst_markdown_file="$RUNNER_TEMP/comment.md")
          if [ -f "$RUNNER_TEMP/base.json" ]; then options+=(-e cpuburst_baseline_file="$RUNNER_TEMP/base.json"); fi
          if [ -f pods.json ]; then options+=(-e cpuburst_pods_file=pods.json); fi
          ansible-playbook -i inventory cpuburst.node.validate "${options[@]}"

      - name: Post the result, also if there are mistakes
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
          # The token of a fork's run cannot comment, so there the run's summary has the result.
          IS_FORK: ${{ github.event.pull_request.head.repo.full_name != github.repository }}
        run: |
          cd "$RUNNER_TEMP"
          [ -f comment.md ] || echo "The policy could not be checked. See the log of this run." >comment.md
          cat comment.md >>"$GITHUB_STEP_SUMMARY"
          if [ "$IS_FORK" = false ]; then
            gh pr comment "$PULL_REQUEST" --body-file comment.md --edit-last --create-if-none
          fi
