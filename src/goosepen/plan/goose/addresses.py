"""Where each of Goose's model providers is, as of Goose 1.52."""

# The setting that moves a provider, and where it is without that. Either may be empty.
API = {
    "aimlapi": ("", "https://api.aimlapi.com"),
    "alibaba": ("", "https://dashscope-intl.aliyuncs.com"),
    "anthropic": ("ANTHROPIC_HOST", "https://api.anthropic.com"),
    "atomic_chat": ("ATOMIC_CHAT_HOST", "http://localhost:1337"),
    "avian": ("AVIAN_HOST", "https://api.avian.io"),
    "azure_foundry": ("AZURE_FOUNDRY_ENDPOINT", ""),
    "azure_openai": ("AZURE_OPENAI_ENDPOINT", ""),
    "celeris": ("", "https://inference.celeris.ai"),
    "cerebras": ("", "https://api.cerebras.ai"),
    "chatgpt_codex": ("", "https://chatgpt.com"),
    "custom_deepseek": ("", "https://api.deepseek.com"),
    "custom_tensorix": ("", "https://api.tensorix.ai"),
    "databricks": ("DATABRICKS_HOST", ""),
    "databricks_v2": ("DATABRICKS_HOST", ""),
    "empiriolabs": ("", "https://api.empiriolabs.ai"),
    "eurouter": ("", "https://api.eurouter.ai"),
    "fireworks-ai": ("", "https://api.fireworks.ai"),
    "friendli": ("", "https://api.friendli.ai"),
    "futurmix": ("", "https://futurmix.ai"),
    "gemini_oauth": ("", "https://cloudcode-pa.googleapis.com"),
    "gondola": ("GONDOLA_HOST", "https://api.gondola-ai.com"),
    "google": ("GOOGLE_HOST", "https://generativelanguage.googleapis.com"),
    "groq": ("", "https://api.groq.com"),
    "huggingface": ("HF_HOST", "https://router.huggingface.co"),
    "iflytek": ("", "https://spark-api-open.xf-yun.com"),
    "iflytek_astron": ("ASTRON_BASE_URL", "https://maas-token-api.cn-huabei-1.xf-yun.com"),
    "inception": ("", "https://api.inceptionlabs.ai"),
    "kimi_code": ("", "https://api.kimi.com"),
    "litellm": ("LITELLM_HOST", "http://localhost:4000"),
    "llama_swap": ("LLAMA_SWAP_HOST", "http://localhost:8080"),
    "lmstudio": ("LMSTUDIO_HOST", "http://localhost:1234"),
    "lynkr": ("LYNKR_HOST", "http://localhost:8081"),
    "meta": ("", "https://api.meta.ai"),
    "minimax": ("", "https://api.minimax.io"),
    "mistral": ("", "https://api.mistral.ai"),
    "moonshot": ("MOONSHOT_BASE_URL", "https://api.moonshot.cn"),
    "nano-gpt": ("", "https://nano-gpt.com"),
    "nearai": ("", "https://cloud-api.near.ai"),
    "novita": ("", "https://api.novita.ai"),
    "nvidia": ("", "https://integrate.api.nvidia.com"),
    "ollama": ("OLLAMA_HOST", "localhost"),
    "ollama_cloud": ("", "https://ollama.com"),
    "omlx": ("OMLX_HOST", "http://localhost:8000"),
    "openai": ("OPENAI_HOST", "https://api.openai.com"),
    "opencode_go": ("", "https://opencode.ai"),
    "opencode_zen": ("", "https://opencode.ai"),
    "openrouter": ("OPENROUTER_HOST", "https://openrouter.ai"),
    "opper": ("", "https://api.opper.ai"),
    "orcarouter": ("", "https://api.orcarouter.ai"),
    "ovhcloud": ("", "https://oai.endpoints.kepler.ai.cloud.ovh.net"),
    "perplexity": ("", "https://api.perplexity.ai"),
    "pleumrouter": ("", "https://router.pleum.ai"),
    "routstr": ("ROUTSTR_HOST", "https://api.routstr.com"),
    "sakana": ("", "https://api.sakana.ai"),
    "saladcloud": ("", "https://ai.salad.cloud"),
    "saygm": ("", "https://api.saygm.com"),
    "scaleway": ("", "https://api.scaleway.ai"),
    "snowflake": ("SNOWFLAKE_HOST", ""),
    "tanzu_ai": ("TANZU_AI_ENDPOINT", ""),
    "tetrate": ("TETRATE_HOST", "https://api.router.tetrate.ai"),
    "together": ("", "https://api.together.xyz"),
    "trustedrouter": ("", "https://api.trustedrouter.com"),
    "venice": ("", "https://api.venice.ai"),
    "vercel_ai_gateway": ("", "https://ai-gateway.vercel.sh"),
    "xai": ("XAI_HOST", "https://api.x.ai"),
    "xai_oauth": ("XAI_HOST", "https://api.x.ai"),
    "zai": ("ZAI_BASE_URL", "https://api.z.ai"),
    "zai_coding_plan": ("", "https://api.z.ai"),
    "zhipu": ("ZHIPU_BASE_URL", "https://open.bigmodel.cn"),
}

# Where a provider's token is renewed. Databricks does that at its own host.
RENEWAL = {
    "chatgpt_codex": "https://auth.openai.com",
    "gcp_vertex_ai": "https://oauth2.googleapis.com",
    "gemini_oauth": "https://oauth2.googleapis.com",
    "huggingface": "https://huggingface.co",
    "kimi_code": "https://auth.kimi.com",
    "xai_oauth": "https://auth.x.ai",
}

# Goose takes these from its secrets too, if they are not among its settings.
MAY_BE_SECRET = ("DATABRICKS_HOST", "SNOWFLAKE_HOST")

# Each AWS service's name in AWS_ENDPOINT_URL_*, and its hosts in a region.
AWS = {
    "aws_bedrock": (
        "BEDROCK_RUNTIME",
        ("bedrock-runtime.{}.amazonaws.com", "bedrock-mantle.{}.api.aws"),
    ),
    "sagemaker_tgi": ("SAGEMAKER_RUNTIME", ("runtime.sagemaker.{}.amazonaws.com",)),
}
AWS_REGION = "us-east-1"
VERTEX, VERTEX_LOCATION = "aiplatform.googleapis.com", "us-central1"
GITHUB, COPILOT = "github.com", "*.githubcopilot.com"  # one host for each kind of plan
SNOWFLAKE = "snowflakecomputing.com"
OLLAMA_PORT = 11434
