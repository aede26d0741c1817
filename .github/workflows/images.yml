name: Images

on:
  push:
    branches: [main]
    paths: ["images/**", ".github/workflows/images.yml"]
  schedule:
    - cron: "17 4 1 * *" # takes in the base image's security updates
  workflow_dispatch:

permissions: {}

concurrency:
  group: images

jobs:
  publish:
    name: Build and publish
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write # to push the images
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install torchbisect, which names the images
        run: bash action/install.sh python3 "$RUNNER_TEMP/venv"
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: printf %s "$TOKEN" | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
      - name: Build and push
        run: |
          for file in images/*.Dockerfile; do
            tag=$("$RUNNER_TEMP/venv/bin/python" -c \
              'import sys; from torchbisect.sandbox.images import published_tag; print(published_tag(*sys.argv[1:]))' \
              "ghcr.io/$GITHUB_REPOSITORY_OWNER" "$(basename "$file" .Dockerfile)")
            docker build --pull --tag "$tag" \
              --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" - < "$file"
            docker push "$tag"
          done
