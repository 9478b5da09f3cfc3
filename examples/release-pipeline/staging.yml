# For .github/workflows/. Each release gets a cluster of its own, which is tested and removed.
name: staging

on:
  release:
    types: [published]
  workflow_dispatch:

# The hosts take one cluster at a time.
concurrency: staging-hosts

permissions:
  contents: read

env:
  STACK: release-${{ github.run_id }}
  PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
  PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}

jobs:
  staging:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4

      - name: Install rabbitry
        run: |
          make setup
          echo "$PWD/.venv/bin" >>"$GITHUB_PATH"

      - name: Make the stack
        env:
          HOSTS: ${{ vars.STAGING_HOSTS }}
          KNOWN_HOSTS: ${{ vars.STAGING_KNOWN_HOSTS }}
          SSH_KEY: ${{ secrets.STAGING_SSH_KEY }}
        run: |
          mkdir -p ~/.ssh
          echo "$KNOWN_HOSTS" >>~/.ssh/known_hosts
          setting() {
            rabbitry pulumi -f infra/clusters/staging.yaml -s "$STACK" config set --path "$@"
          }
          number=0
          for host in $HOSTS; do
            setting "cluster.target.hosts[$((number++))]" "$host"
          done
          setting --secret cluster.target.private_key <<<"$SSH_KEY"

      - name: Bring the cluster up
        run: rabbitry up -s "$STACK" --yes

      - name: Smoke-test it
        run: rabbitry smoke -s "$STACK" --junit smoke.xml

      # Your release's own tests go here: `rabbitry outputs -s "$STACK" --json --show-secrets`.

      - name: Keep the report
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: smoke
          path: smoke.xml

      - name: Tear it down
        if: always()
        run: |
          rabbitry down -s "$STACK" --yes
          rabbitry pulumi -s "$STACK" stack rm --yes
