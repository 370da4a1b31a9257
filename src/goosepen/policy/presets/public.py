"""Each registry's public hosts. Shared hosts that anyone can upload to are left out."""

HOSTS = {
    "pypi": ("pypi.org", "files.pythonhosted.org"),
    "npm": ("registry.npmjs.org", "registry.yarnpkg.com"),
    "cargo": ("index.crates.io", "static.crates.io"),
    "go": ("proxy.golang.org",),
    "go checksums": ("sum.golang.org",),
    "maven": ("repo.maven.apache.org", "repo1.maven.org"),
    "rubygems": ("rubygems.org", "index.rubygems.org"),
}
# Where publishing goes, if not to one of those.
UPLOADS = {"pypi": ("upload.pypi.org",), "cargo": ("crates.io",)}
