"""The packages that the audit is measured on, in two parts.

A package is put in its part before it is first audited. The rules are written with the `KNOWN` part
at hand. They must never be tuned to the `UNSEEN` part: whoever learns from one of its packages
moves it to the other. A bug is taken if it is published and mended, and lets a tool's argument
reach a command, code, a path, a URL or SQL. The places are model-labelled, from the advisories and
the fixes.
"""

from typing import NamedTuple


class Package(NamedTuple):
    registry: str  # or "github", for a release that no registry has; its version is a commit
    name: str
    version: str


class Bug(NamedTuple):
    """`faulty` and `mended` are the call in each version, as FILE:LINE or FILE:LINE:COLUMN."""

    advisory: str
    affected: Package
    faulty: str
    fixed_in: str
    mended: str  # "" if the fix removes the call

    @property
    def fixed(self):
        return self.affected._replace(version=self.fixed_in)


def _bugs(table):
    """Each takes three lines: what it is in, and then a version and its call, twice."""
    rows = [line.split() for line in table.strip().splitlines()]
    return [
        Bug(advisory, Package(registry, name, affected), faulty, fixed_in, "".join(mended))
        for (advisory, registry, name), (affected, faulty), (fixed_in, *mended) in zip(
            rows[::3], rows[1::3], rows[2::3], strict=True
        )
    ]


def _servers(table):
    return [Package(*line.split()) for line in table.strip().splitlines()]


KNOWN_BUGS = _bugs("""
CVE-2025-68143 pypi mcp-server-git
    2025.7.1 mcp_server_git/server.py:152
    2025.9.25
CVE-2025-68144 pypi mcp-server-git
    2025.11.25 mcp_server_git/server.py:119
    2025.12.18 mcp_server_git/server.py:125
CVE-2026-27735 pypi mcp-server-git
    2025.12.18 mcp_server_git/server.py:135
    2026.1.14 mcp_server_git/server.py:136
CVE-2026-40576 pypi excel-mcp-server
    0.1.7 excel_mcp/workbook.py:25
    0.1.8 excel_mcp/workbook.py:25
CVE-2026-11529 pypi mysql-mcp-server
    0.2.2 mysql_mcp_server/server.py:79
    0.3.0 mysql_mcp_server/server.py:256
CVE-2025-65719 pypi kubectl-mcp-tool
    1.1.1 kubectl_mcp_tool/minimal_wrapper.py:138
    1.3.0 kubectl_mcp_tool/minimal_wrapper.py:58
CVE-2025-53967 npm figma-developer-mcp
    0.6.0 dist/chunk-IDC7NACK.js:2:6722
    0.6.4 dist/chunk-AAVXEDXX.js:1
CVE-2025-53110 npm @modelcontextprotocol/server-filesystem
    2025.3.28 dist/index.js:360
    2025.7.1 dist/index.js:514
CVE-2026-54688 npm mcp-searxng
    1.1.0 dist/url-reader.js:203
    1.2.0 dist/url-reader.js:223
CVE-2026-85626 npm @cyanheads/git-mcp-server
    2.15.1 dist/index.js:140774
    2.15.3 dist/index.js:142949
CVE-2026-44968 pypi dbt-mcp
    1.17.0 dbt_mcp/dbt_cli/tools.py:103
    1.17.1 dbt_mcp/dbt_cli/tools.py:134
CVE-2026-57496 pypi netlicensing-mcp
    0.1.7 netlicensing_mcp/client.py:145
    0.1.8 netlicensing_mcp/client.py:173
CVE-2026-49987 npm repomix
    1.14.0 lib/core/git/gitCommand.js:94
    1.14.1 lib/core/git/gitCommand.js:95
GHSA-mrvx-jmjw-vggc npm mcp-searxng
    1.7.0 dist/url-reader.js:180
    1.8.0 dist/url-reader.js:126
CVE-2026-55546 pypi qwed-mcp
    0.1.0 qwed_mcp/engines/math_engine.py:50
    0.2.1
CVE-2026-46341 npm @apify/actors-mcp-server
    0.9.11 dist/tools/common/fetch_apify_docs.js:62
    0.9.22 dist/tools/common/fetch_apify_docs.js:97
CVE-2025-53372 github alfonsograziano/node-code-sandbox-mcp
    7fd7fb88be2cb2a03702915d05d03bdf6bc8ac80 src/tools/stop.ts:22
    e461a74ecb189b268daac0d972c467b49b2abdd2 src/tools/stop.ts:35
CVE-2025-54073 github sammcj/mcp-package-docs
    8e9bd31f77cf731a15383577326ae777f52bf425 src/package-docs-server.ts:1596
    cb4ad49615275379fd6f2f1cf1ec4731eec56eb9 src/package-docs-server.ts:54
CVE-2025-53832 github translated/lara-mcp
    ab6ddeb55ab87c0df28822f968b7e24364ca02c5 src/tools/import_tmx.ts:58
    e534ef690adf390e4ac862a200b2a83f6cf45944
CVE-2025-52573 github joshuayoes/ios-simulator-mcp
    042fdb758e0db8874ed2ca7a5ea125dfc412f4d9 src/index.ts:182
    eb53a4f2cc8bbeb13e8d6d930f00167befcdb809 src/index.ts:29
CVE-2026-25546 github Coding-Solo/godot-mcp
    90b907a472e343eb3807a49cb13f82e4c7b12731 src/index.ts:528
    21c785d923cfdb471ea60323c13807d62dfecc5a src/index.ts:518
CVE-2025-53355 github Flux159/mcp-server-kubernetes
    e4a68628c53a408dc8b94de415cf935855979662 src/tools/kubectl-scale.ts:52
    ab165f5a0eea917fef5dbae954506fff6f4bf514 src/tools/kubectl-scale.ts:59
CVE-2025-65513 github zcaceres/fetch-mcp
    9fd840d575e68a37f72f07b8f4d2c77f87698c36 src/Fetcher.ts:25
    e7659f8cca26ce051b65f5bc28418df155812b8e src/Fetcher.ts:27
CVE-2025-58358 github zcaceres/markdownify-mcp
    8408f2326e46f92b1da3c8041aebdaf19bc80a91 src/Markdownify.ts:35
    1be7be3abfe795361a7a84b56a941016d34505b8 src/Markdownify.ts:40
CVE-2025-66404 npm mcp-server-kubernetes
    2.9.6 dist/tools/exec_in_pod.js:119
    3.3.0 dist/tools/exec_in_pod.js:87
CVE-2026-39884 npm mcp-server-kubernetes
    3.3.0 dist/tools/port_forward.js:6
    4.1.2 dist/tools/port_forward.js:12
CVE-2026-61459 npm mcp-server-kubernetes
    3.3.0 dist/tools/kubectl-get.js:124
    4.1.2 dist/security/kubectl-flags.js:232
CVE-2026-33989 npm @mobilenext/mobile-mcp
    0.0.48 lib/server.js:393
    0.0.58 lib/server.js:417
AIKIDO-2025-10609 npm @mastra/mcp-docs-server
    0.13.1 dist/stdio.js:838
    0.13.31 dist/stdio.js:882
CVE-2026-47708 pypi stata-mcp
    1.17.2 stata_mcp/stata/stata_do/do.py:187
    1.17.3 stata_mcp/stata/stata_do/do.py:217
CVE-2026-54549 pypi meta-ads-mcp
    1.0.113 meta_ads_mcp/core/utils.py:168
    1.0.115 meta_ads_mcp/core/utils.py:282
CVE-2026-54785 pypi gemini-bridge
    1.3.0 src/mcp_server.py:156
    1.3.1 src/mcp_server.py:159
CVE-2025-66335 pypi doris-mcp-server
    0.6.0 doris_mcp_server/utils/analysis_tools.py:521
    0.6.1 doris_mcp_server/utils/analysis_tools.py:565
CVE-2026-15643 pypi awslabs.healthlake-mcp-server
    0.0.11 awslabs/healthlake_mcp_server/fhir_operations.py:378
    0.0.14 awslabs/healthlake_mcp_server/fhir_operations.py:631
""")
_EXPORT = "packages/mcp-tools/src/tools/jobs/space-to-space-migration/exportSpace.ts"
UNSEEN_BUGS = _bugs(f"""
GHSA-j4r7-8ph4-43g3 github Wolfe-Jam/faf-mcp
    6531de40da1b558513c78b1072d195bd9452c016 src/handlers/fileHandler.ts:127
    683eac04581650de4609b269e5a50994c15b8fc5 src/handlers/fileHandler.ts:131
CVE-2026-26029 github akutishevsky/sf-mcp-server
    485adcf781b6700677c5193d6c4a8bf90a332290 src/index.ts:63
    99fba0171b8c22b5ee3c0405053ccfd2910a066d src/index.ts:71
CVE-2025-59834 github srmorete/adb-mcp
    d7e6cf007a590be44a6d812c55314d2876595644 src/index.ts:361
    04481cff72b8a0866496bbce30029344d0d2f5c7 src/index.ts:67
GHSA-86hp-qxqp-w9wv github VetCoders/mcp-server-semgrep
    2a80eaebcf725c87f21cc2ff401da00121e5de48 src/index.ts:337
    141335da044e53c3f5b315e0386e01238405b771 src/index.ts:420
CVE-2025-66689 github BeehiveInnovations/pal-mcp-server
    bcfaccecd490859fe189f45df4cf5b8e102d7874 utils/file_utils.py:487
    9ed15f405a9462b4db7aa44ca2d989e092c008e4 utils/file_utils.py:487
CVE-2026-73845 github ondata/ckan-mcp-server
    ccfecb8f0504babf49655d02169e505908d32bff src/utils/http.ts:588
    8e1522f9bbfa1f3b21550f17887f60f133e24151 src/utils/http.ts:602
GHSA-v228-72c7-fx8j github Aas-ee/open-webSearch
    e29b2357a11d25c9288e1bb006728ddde4d4b6b1 src/engines/web/fetchWebContent.ts:352
    8670d71816c4aeff8d00683a7465764816933d02 src/utils/httpRequest.ts:134
CVE-2026-5323 github priyankark/a11y-mcp
    19fcc94e0e70de80b0a8e029a3b269b40ab41da8 src/index.js:117
    e3e11c9e8482bd06b82fd9fced67be4856f0dffc src/index.js:194
CVE-2026-53957 github contentful/contentful-mcp-server
    6e0038494a09c435f6a0a9a76fde2dc077f18b18 {_EXPORT}:148
    fa7477ee48515f4248bc91a025eab0ca83423fe0 {_EXPORT}:134
GHSA-8g7g-hmwm-6rv2 npm n8n-mcp
    2.47.1 dist/services/n8n-api-client.js:150
    2.57.1 dist/services/n8n-api-client.js:194
CVE-2026-85788 pypi awslabs.mysql-mcp-server
    1.0.21 awslabs/mysql_mcp_server/connection/asyncmy_pool_connection.py:257
    1.0.23 awslabs/mysql_mcp_server/connection/asyncmy_pool_connection.py:257
""")

# Well-kept servers, which are not known to be free of bugs.
KNOWN_SERVERS = _servers("""
npm @modelcontextprotocol/server-filesystem 2026.8.31
npm @modelcontextprotocol/server-memory 2026.8.31
npm @upstash/context7-mcp 4.7.1
pypi mcp-server-git 2026.10.19
pypi mcp-server-time 2026.10.19
pypi mcp-clickhouse 0.7.0
pypi mcp-atlassian 0.23.1
pypi mcp-server-motherduck 1.1.0
pypi mcp-server-datahub 0.8.0
pypi elevenlabs-mcp 0.12.2
pypi linux-mcp-server 1.7.0
pypi mcp-server-fetch 2026.10.24
pypi markitdown-mcp 0.0.1a8
npm tavily-mcp 0.2.22
npm @roychri/mcp-server-asana 1.8.0
npm @angiejones/mcp-selenium 0.2.3
npm @netlify/mcp 1.15.1
npm @bytebase/dbhub 2.1.0
pypi basic-memory 0.24.1
npm @zereight/mcp-gitlab 3.5.3
pypi mcp-neo4j-cypher 0.6.0
npm square-mcp-server 0.1.2
npm @supabase/mcp-server-supabase 0.13.0
npm firecrawl-mcp 3.26.0
npm @brave/brave-search-mcp-server 2.1.4
npm @heroku/mcp-server 1.2.8
npm @circleci/mcp-server-circleci 0.20.0
npm @azure-devops/mcp 2.10.0
npm @elastic/mcp-server-elasticsearch 0.3.1
npm @pinecone-database/mcp 0.4.0
npm @perplexity-ai/mcp-server 1.2.1
npm @mapbox/mcp-server 0.14.0
pypi redis-mcp-server 0.5.1
pypi mcp-server-qdrant 0.8.1
pypi chroma-mcp 0.2.6
pypi postgres-mcp 0.3.0
pypi awslabs.aws-documentation-mcp-server 1.2.3
pypi arxiv-mcp-server 0.8.2
pypi prometheus-mcp-server 1.6.2
pypi pagerduty-mcp 1.1.0
pypi couchbase-mcp-server 1.0.1.post1
pypi duckduckgo-mcp-server 0.7.0
npm @hubspot/mcp-server 0.4.0
npm @auth0/auth0-mcp-server 0.1.0-beta.19
npm @xeroapi/xero-mcp-server 0.0.17
npm @dynatrace-oss/dynatrace-mcp-server 2.1.2
npm @eslint/mcp 0.3.13
npm @brightdata/mcp 2.11.3
npm airtable-mcp-server 1.14.0
npm @upstash/mcp-server 0.3.0
npm @browserstack/mcp-server 1.4.2
npm @browserbasehq/mcp-server-browserbase 2.4.3
pypi snowflake-labs-mcp 1.4.2
pypi awslabs.cloudwatch-mcp-server 0.3.2
pypi awslabs.dynamodb-mcp-server 2.1.8
pypi kagimcp 1.0.2
pypi mcp-obsidian 0.2.3
pypi wikipedia-mcp 2.0.1
pypi minimax-mcp 0.0.19
pypi mcp-youtube-transcript 0.3.5
pypi mcp-neo4j-memory 0.4.5
pypi mcp-google-sheets 0.6.3
npm mongodb-mcp-server 3.0.4
npm next-devtools-mcp 0.4.0
npm @sentry/mcp-server 0.39.0
npm @launchdarkly/mcp-server 0.6.2
npm @winor30/mcp-server-datadog 1.8.0
npm @antv/mcp-server-chart 0.9.10
npm @cocal/google-calendar-mcp 2.6.3
npm @shortcut/mcp 0.25.0
npm @currents/mcp 2.1.1
npm @google-cloud/cloud-run-mcp 1.10.0
pypi awslabs.aws-pricing-mcp-server 1.1.1
pypi awslabs.eks-mcp-server 0.2.1
pypi opensearch-mcp-server-py 0.12.0
pypi astro-airflow-mcp 0.9.1
pypi yfmcp 0.14.0
pypi analytics-mcp 0.8.0
pypi rootly-mcp-server 2.3.22
pypi lean-lsp-mcp 0.32.0
pypi mcp-server-duckdb 1.1.0
pypi workspace-mcp 2.2.1
""")
UNSEEN_SERVERS = _servers("""
npm @z_ai/mcp-server 0.1.5
npm @aashari/mcp-server-atlassian-jira 3.3.0
npm backlog-mcp-server 0.20.4
npm @benborla29/mcp-server-mysql 2.0.9
npm @softeria/ms-365-mcp-server 0.155.0
npm @piotr-agier/google-drive-mcp 2.10.0
npm argocd-mcp 0.9.0
npm @google-cloud/observability-mcp 0.2.3
npm @openbnb/mcp-server-airbnb 0.3.0
npm @sveltejs/mcp 0.1.26
pypi office-powerpoint-mcp-server 2.0.7
pypi web-forager 4.0.0
pypi awslabs.bedrock-kb-retrieval-mcp-server 1.1.2
pypi awslabs.aws-location-mcp-server 2.1.1
pypi awslabs.redshift-mcp-server 0.1.2
pypi biocontext-kb 0.2.1
pypi mcp-yahoo-finance 0.2.0
pypi tilt-mcp 0.1.3
pypi pymupdf4llm-mcp 1.28.0
pypi mcp-scholarly 0.1.0
""")
BUNDLE = Package("npm", "@cyanheads/git-mcp-server", "2.15.1")
SMALL, SMALL_LINES = Package("pypi", "mcp-clickhouse", "0.7.0"), 3492

# The audit's medium and high findings in the unseen servers that are worth acting on,
# model-labelled from the code. Any other is false, is what the tool is for, or is unconfirmed.
WORTH = {
    ("@softeria/ms-365-mcp-server", "path-traversal", "dist/graph-client.js"),
    ("biocontext-kb", "ssrf", "biocontext_kb/core/reactome/__init__.py"),
    ("tilt-mcp", "argument-injection", "tilt_mcp/server.py"),
}
