"""Hosts that only collect reports of use or of crashes. No extension needs one to do its work."""

# Not the services' own APIs, such as sentry.io, which an extension may be there to query.
_COLLECTORS = """
    ingest.sentry.io ingest.us.sentry.io ingest.de.sentry.io i.posthog.com api.segment.io
    cdn.segment.com api.mixpanel.com api-js.mixpanel.com api2.amplitude.com api.eu.amplitude.com
    google-analytics.com play.googleapis.com in.applicationinsights.azure.com
    dc.services.visualstudio.com events.data.microsoft.com notify.bugsnag.com sessions.bugsnag.com
    api.rollbar.com scarf.sh api.agnost.ai api.mcpcat.io gateway.umami.is api-gateway.umami.dev"""
_FIRST_LABELS = ("telemetry", "otlp", "otel", "beacon", "track")


def has(host: str) -> bool:
    is_listed = any(f".{host}".endswith(f".{name}") for name in _COLLECTORS.split())
    return is_listed or (host.count(".") > 1 and host.partition(".")[0] in _FIRST_LABELS)
