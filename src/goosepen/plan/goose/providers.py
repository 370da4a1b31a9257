"""The credentials that each of Goose's model providers uses, as of Goose 1.52."""

import hashlib
from dataclasses import dataclass

from goosepen.base.errors import Refused
from goosepen.base.paths import entries
from goosepen.helpers.goose import document
from goosepen.helpers.goose.document import list_at, text_at

_AWS = "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN"

# Each of these has one secret, NAME_API_KEY.
_REGULAR = (
    "aimlapi anthropic avian celeris cerebras empiriolabs eurouter friendli futurmix gondola "
    "google groq inception llama_swap lmstudio lynkr minimax mistral moonshot nearai novita "
    "nvidia ollama_cloud omlx openrouter opper orcarouter ovhcloud perplexity pleumrouter "
    "routstr sakana saygm tanzu_ai tetrate together trustedrouter venice xai zai_coding_plan "
    "zhipu "
)
_IRREGULAR = {
    "alibaba": "DASHSCOPE_API_KEY",
    "aws_bedrock": f"AWS_BEARER_TOKEN_BEDROCK {_AWS}",
    "azure_foundry": "AZURE_FOUNDRY_API_KEY AZURE_FOUNDRY_AD_TOKEN",
    "azure_openai": "AZURE_OPENAI_API_KEY AZURE_OPENAI_AD_TOKEN",
    "chatgpt_codex": "CHATGPT_CODEX_TOKEN",
    "custom_deepseek": "DEEPSEEK_API_KEY",
    "custom_tensorix": "TENSORIX_API_KEY",
    "databricks": "DATABRICKS_TOKEN",
    "databricks_v2": "DATABRICKS_TOKEN",
    "fireworks-ai": "FIREWORKS_API_KEY",
    "gemini_oauth": "GEMINI_OAUTH_TOKEN",
    "github_copilot": "GITHUB_COPILOT_TOKEN",
    "huggingface": "HF_TOKEN",
    "iflytek": "SPARK_API_PASSWORD",
    "iflytek_astron": "ASTRON_API_KEY",
    "kimi_code": "KIMI_CODE_TOKEN",
    "litellm": "LITELLM_API_KEY LITELLM_CUSTOM_HEADERS",
    "meta": "META_MODEL_API_KEY",
    "nano-gpt": "NANOGPT_API_KEY",
    "openai": "OPENAI_API_KEY OPENAI_CUSTOM_HEADERS",
    "opencode_go": "OPENCODE_API_KEY",
    "opencode_zen": "OPENCODE_API_KEY",
    "saladcloud": "SALAD_CLOUD_API_KEY",
    "scaleway": "SCW_SECRET_KEY",
    "sagemaker_tgi": _AWS,
    "snowflake": "SNOWFLAKE_TOKEN",
    "vercel_ai_gateway": "AI_GATEWAY_API_KEY",
    "xai_oauth": "XAI_OAUTH_TOKEN",
    "zai": "ZHIPU_API_KEY",
}
SECRETS = {
    **{name: (f"{name.upper()}_API_KEY",) for name in _REGULAR.split()},
    **{name: tuple(secrets.split()) for name, secrets in _IRREGULAR.items()},
    "local": (),
    "ollama": (),
    "atomic_chat": (),
}

# These can sign in through another program's credential store, which only the user may open.
OTHER_LOGINS = {
    "amp-acp": "Amp",
    "aws_bedrock": "the AWS command line",
    "azure_foundry": "the Azure command line",
    "azure_openai": "the Azure command line",
    "claude-acp": "Claude Code",
    "claude-code": "Claude Code",
    "codex": "Codex",
    "codex-acp": "Codex",
    "copilot-acp": "the Copilot command line",
    "cursor-agent": "Cursor",
    "gcp_vertex_ai": "gcloud",
    "gemini-cli": "the Gemini command line",
    "pi-acp": "Pi",
    "sagemaker_tgi": "the AWS command line",
}


@dataclass(frozen=True)
class Provider:
    name: str
    secrets: tuple[str, ...] = ()  # the main one first
    definition: str | None = None  # a custom provider's file, relative to the config folder
    known: bool = True
    # The rest is from the definition.
    engine: str = ""
    has_command: bool = False  # that prints its token, which is then its first secret
    url: str = ""  # it may hold ${NAME}
    defaults: tuple[tuple[str, str], ...] = ()  # each such name, and its value when unset
    headers: tuple[str, ...] = ()  # the values of those that each request has

    def __repr__(self) -> str:  # the URL may hold a login
        return f"<Provider {self.name}>"


def find(name: str, config_folder: str) -> Provider:
    """A provider that the user defined, else one that comes with Goose."""
    for entry in sorted(entries(f"{config_folder}/custom_providers"), key=lambda e: e.name):
        if not entry.name.endswith(".json"):
            continue
        try:
            table = document.json_table(document.read(entry.path) or b"", entry.path)
        except Refused:
            if entry.name == f"{name}.json":
                raise
            continue  # some other provider's trouble
        if text_at(table, "name") == name:
            settings = [item for item in list_at(table, "env_vars") if isinstance(item, dict)]
            secrets = [text_at(item, "name") for item in settings if item.get("secret")]
            names = tuple(filter(None, [text_at(table, "api_key_env"), *secrets]))
            has_command = bool(text_at(document.table_at(table, "auth"), "command"))
            token = f"GOOSEPEN_{hashlib.sha256(ascii(name).encode()).hexdigest()[:8].upper()}_TOKEN"
            return Provider(
                name,
                (token, *names) if has_command else names,
                f"custom_providers/{entry.name}",
                engine=text_at(table, "engine").lower().removesuffix("_compatible"),
                has_command=has_command,
                url=text_at(table, "base_url").strip(),
                defaults=tuple((text_at(s, "name"), text_at(s, "default")) for s in settings),
                headers=tuple(map(str, document.table_at(table, "headers").values())),
            )
    return Provider(name, SECRETS.get(name, ()), known=name in SECRETS or name in OTHER_LOGINS)
