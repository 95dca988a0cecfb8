# A tag vVERSION publishes. Started by hand, this only builds and tries the wheels and the image.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/ci.yml

  wheel:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist
          manylinux: "2_28"
          rust-toolchain: "1.95"
      - name: Try it in an empty folder
        working-directory: ${{ runner.temp }}
        run: |
          python -m pip install "$GITHUB_WORKSPACE"/dist/*.whl
          python -m evalsweep init
          python -m evalsweep run grid.toml
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl

  image:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag evalsweep .
      - run: docker run --rm evalsweep run /usr/share/evalsweep/examples/quickstart.toml
      - run: docker save evalsweep | gzip >evalsweep-image.tar.gz
        shell: bash
      - uses: actions/upload-artifact@v4
        with:
          name: image
          path: evalsweep-image.tar.gz

  publish:
    if: github.ref_type == 'tag'
    needs: [checks, wheel, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      VERSION_TAG: ${{ github.ref_name }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Check that the tag is the wheels' version
        run: |
          # A wheel writes 0.2.0-rc.1 as 0.2.0rc1.
          version=$(sed -E 's/^v//; s/-alpha\.?/a/; s/-beta\.?/b/; s/-rc\.?/rc/' <<<"$VERSION_TAG")
          ls evalsweep-"$version"-*.whl
      - name: Push the image
        if: vars.IMAGE != ''
        env:
          IMAGE: ${{ vars.IMAGE }}
          IMAGE_USER: ${{ secrets.IMAGE_USER }}
          IMAGE_TOKEN: ${{ secrets.IMAGE_TOKEN }}
        run: |
          docker load --input evalsweep-image.tar.gz
          docker login "${IMAGE%%/*}" --username "$IMAGE_USER" --password-stdin <<<"$IMAGE_TOKEN"
          docker tag evalsweep "$IMAGE:${VERSION_TAG#v}"
          docker push "$IMAGE:${VERSION_TAG#v}"
      - run: gh release create "$VERSION_TAG" --repo "$GITHUB_REPOSITORY" --generate-notes ./*.whl evalsweep-image.tar.gz
        env:
          GH_TOKEN: ${{ github.token }}
