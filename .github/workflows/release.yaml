# A tag such as v0.1.0 publishes the image, the chart and one install manifest.
# The repository's variable REGISTRY names the registry's host. If that is not GitHub's own, also set the secrets
# REGISTRY_USER and REGISTRY_TOKEN.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
  packages: write
jobs:
  publish:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.13"}
      - name: Make the chart and the manifest
        run: |
          prefix="${REGISTRY:?set the repository variable REGISTRY}/${GITHUB_REPOSITORY_OWNER,,}"
          printf 'PREFIX=%s\nVERSION=%s\n' "$prefix" "${GITHUB_REF_NAME#v}" >> "$GITHUB_ENV"
          make dist IMAGE="$prefix/abreast:${GITHUB_REF_NAME#v}"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ${{ env.REGISTRY }}
          username: ${{ secrets.REGISTRY_USER || github.actor }}
          password: ${{ secrets.REGISTRY_TOKEN || github.token }}
      - uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          push: true
          tags: ${{ env.PREFIX }}/abreast:${{ env.VERSION }}
      - uses: azure/setup-helm@v4
      - run: helm push "dist/abreast-$VERSION.tgz" "oci://$PREFIX/charts"
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes "dist/abreast-$VERSION.tgz" dist/install.yaml
        env:
          GH_TOKEN: ${{ github.token }}
