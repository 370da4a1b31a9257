"""What well-known libraries and secrets imply, though the code that uses them does not say it."""

# If its library finds Node, that installs packages into itself. If not, it does without.
READABILITY = "Readability.js"
BROWSER = "a browser"


def _by_name(table: dict[str, str]) -> dict[str, str]:
    return {name: value for value, names in table.items() for name in names.split()}


# By the name that is imported, in Python or in JavaScript. "" is one that is chosen at run time.
PROGRAMS = _by_name(
    {
        "git": "git simple-git",
        BROWSER: """
            playwright playwright-core puppeteer puppeteer-core pyppeteer selenium
            selenium-webdriver patchright""",
        "ffmpeg": "ffmpeg fluent-ffmpeg pydub",
        "pandoc": "pypandoc",
        "tesseract": "pytesseract",
        "dot": "graphviz",
        READABILITY: "readabilipy",
        "python": "multiprocessing",
        "": "execa cross-spawn shelljs zx node-pty sh plumbum pexpect",
    }
)
HOSTS = _by_name(
    {
        "api.openai.com": "openai @ai-sdk/openai langchain_openai",
        "api.anthropic.com": "anthropic @anthropic-ai/sdk @ai-sdk/anthropic",
        "api.github.com": "github githubkit octokit @octokit/rest @octokit/core @octokit/graphql",
        "gitlab.com": "gitlab @gitbeaker/rest",
        "slack.com": "slack_sdk slack_bolt @slack/web-api @slack/bolt",
        "api.notion.com": "notion_client @notionhq/client",
        "api.linear.app": "@linear/sdk",
        "api.stripe.com": "stripe",
        "api.tavily.com": "tavily @tavily/core",
        "api.exa.ai": "exa_py exa-js",
        "api.firecrawl.dev": "firecrawl @mendable/firecrawl-js",
        "api.groq.com": "groq groq-sdk",
        "api.mistral.ai": "mistralai @mistralai/mistralai",
        "api.twilio.com": "twilio",
        "api.airtable.com": "pyairtable airtable",
        "api.todoist.com": "todoist_api_python @doist/todoist-api-typescript",
        "api.telegram.org": "telegram telegraf grammy",
        "generativelanguage.googleapis.com": "@google/genai @google/generative-ai",
        "huggingface.co": "huggingface_hub @huggingface/hub",
        "export.arxiv.org": "arxiv",
        "": """
            boto3 botocore googleapiclient googleapis kubernetes @kubernetes/client-node atlassian
            psycopg psycopg2 asyncpg pg postgres mysql mysql2 pymysql aiomysql pymongo motor
            mongodb redis ioredis elasticsearch clickhouse_connect qdrant_client neo4j paramiko
            ssh2 smtplib imaplib ftplib nodemailer grpc playwright playwright-core puppeteer
            puppeteer-core selenium""",
    }
)
# Variables that keep code from reporting its use, or from looking for a newer version as it starts.
QUIET = {
    "DO_NOT_TRACK": "1",
    "DISABLE_TELEMETRY": "true",
    "TELEMETRY_DISABLED": "true",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
}
# Libraries that look up a secret by themselves.
SECRETS = {
    "openai": "OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "@anthropic-ai/sdk": "ANTHROPIC_API_KEY",
}
# Secrets that many people have, and that their service takes in a header. They are offered for
# that host alone, wherever the code would like to send them.
HOMES = _by_name(
    {
        "api.openai.com": "OPENAI_API_KEY",
        "api.anthropic.com": "ANTHROPIC_API_KEY",
        "api.github.com": "GITHUB_TOKEN GH_TOKEN GITHUB_PAT GITHUB_PERSONAL_ACCESS_TOKEN",
        "slack.com": "SLACK_BOT_TOKEN",
        "api.notion.com": "NOTION_TOKEN NOTION_API_KEY",
        "api.linear.app": "LINEAR_API_KEY",
        "api.stripe.com": "STRIPE_SECRET_KEY STRIPE_API_KEY",
        "api.groq.com": "GROQ_API_KEY",
        "openrouter.ai": "OPENROUTER_API_KEY",
        "huggingface.co": "HF_TOKEN",
    }
)
