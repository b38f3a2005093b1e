"""The options of each provider's LangChain class. A test compares them with the installed classes."""

from collections.abc import Iterable, Iterator

from b4run.contract.providers import PROVIDERS

_COMMON = """
    base_url cache callbacks custom_get_token_ids disable_streaming metadata model name output_version
    profile rate_limiter require_finish_signal stop tags temperature verbose
"""
_OPENAI = """
    api_key async_client client context_management default_headers default_query disabled_params extra_body
    frequency_penalty http_async_client http_client http_socket_options include include_response_headers
    logit_bias logprobs max_retries max_tokens model_kwargs model_name n openai_api_base openai_api_key
    openai_organization openai_proxy organization presence_penalty prompt_cache_options reasoning
    reasoning_effort request_timeout root_async_client root_client seed service_tier stop_sequences store
    stream_chunk_timeout stream_usage streaming tiktoken_model_name timeout top_logprobs top_p truncation
    use_previous_response_id use_responses_api verbosity
"""
_GOOGLE = """
    additional_headers agent agent_config api_key api_version background cached_content candidate_count
    client client_args client_options convert_system_message_to_human credentials default_metadata
    default_metadata_input environment frequency_penalty google_api_key image_config include_thoughts labels
    location max_output_tokens max_retries max_tokens media_resolution model_kwargs n polling_interval
    presence_penalty project reasoning_effort request_timeout response_mime_type response_modalities
    response_schema retries safety_settings seed service_tier stop_sequences store streaming thinking_budget
    thinking_config thinking_level timeout top_k top_p use_interactions_api use_previous_interaction_id
    vertexai
"""
_OWN = {
    "azure_openai": _OPENAI
    + """
        api_version azure_ad_async_token_provider azure_ad_token azure_ad_token_provider azure_deployment
        azure_endpoint deployment_name max_completion_tokens model_version openai_api_type
        openai_api_version validate_base_url
    """,
    "bedrock": """
        additional_model_request_fields additional_model_response_field_paths api_key aws_access_key_id
        aws_secret_access_key aws_session_token base_model base_model_id bedrock_api_key bedrock_client
        client config credentials_profile_name default_headers endpoint_url guard_last_turn_only
        guardrail_config guardrails max_retries max_tokens model_id output_config performance_config
        provider raw_blocks reasoning_effort region_name request_metadata service_tier stop_sequences
        streaming supports_tool_choice_values system timeout top_p
    """,
    "google_vertexai": _GOOGLE,
    "openai": _OPENAI + "max_completion_tokens",
    "anthropic": """
        anthropic_api_key anthropic_api_url anthropic_auth_token anthropic_proxy api_key async_client
        auth_token betas client container context_management credentials default_headers
        default_request_timeout effort http_async_client http_client inference_geo max_retries max_tokens
        max_tokens_to_sample mcp_servers model_kwargs model_name output_config reasoning_effort
        reuse_last_container stop_sequences stream_chunk_timeout stream_usage streaming thinking timeout
        top_k top_p user_profile_id
    """,
    "google": _GOOGLE,
    "mistral": """
        api_key async_client client endpoint max_concurrent_requests max_retries max_tokens mistral_api_key
        model_kwargs model_name random_seed reasoning_effort safe_mode streaming timeout top_p
    """,
    "groq": """
        api_key async_client client default_headers default_query groq_api_base groq_api_key groq_proxy
        http_async_client http_client max_retries max_tokens model_kwargs model_name n reasoning_effort
        reasoning_format request_timeout service_tier stop_sequences streaming timeout
    """,
    "ollama": """
        async_client_kwargs client_kwargs format keep_alive logprobs mirostat mirostat_eta mirostat_tau
        num_ctx num_gpu num_predict num_thread reasoning repeat_last_n repeat_penalty seed
        sync_client_kwargs tfs_z top_k top_logprobs top_p validate_model_on_init
    """,
    "xai": _OPENAI + "search_parameters xai_api_base xai_api_key",
    "openrouter": """
        api_key app_categories app_title app_url client default_headers frequency_penalty
        max_completion_tokens max_retries max_tokens model_kwargs model_name n openrouter_api_base
        openrouter_api_key openrouter_provider plugins presence_penalty reasoning request_timeout route seed
        session_id stop_sequences stream_usage streaming timeout top_p trace
    """,
}
# The classes pass a key that they do not know on to the API. These are near to an option, and are meant.
_OF_THE_APIS = frozenset({"min_p", "stream", "top_a", "top_k", "top_p", "typical_p", "logprobs", "models"})


def options_of(provider: str) -> set[str]:
    return {*_COMMON.split(), *_OWN[provider].split()}


def misspelt_options(provider: str, keys: Iterable[object]) -> Iterator[tuple[str, str]]:
    """Each key that is nearly an option, with that option."""
    known = options_of(provider)
    for key in keys:
        if not isinstance(key, str) or key in known or key in _OF_THE_APIS:
            continue
        if any(key in options_of(other) for other in PROVIDERS):
            continue
        if meant := next((option for option in sorted(known) if _is_near(key, option)), None):
            yield key, meant


def _is_near(key: str, option: str) -> bool:
    """Apart from case and separators, one slip apart, or two for a long name."""
    key, option = (each.lower().replace("_", "").replace("-", "").strip() for each in (key, option))
    return _within(key, option, 0 if len(option) < 4 else 1 if len(option) < 10 else 2)


def _within(one: str, other: str, slips: int) -> bool:
    """A slip adds, drops or replaces a letter, or swaps two."""
    if one == other or not slips or abs(len(one) - len(other)) > slips:
        return one == other
    while one[:1] == other[:1]:
        one, other = one[1:], other[1:]
    mended = [(one[1:], other), (one, other[1:]), (one[1:], other[1:]), (one[1::-1] + one[2:], other)]
    return any(_within(*pair, slips - 1) for pair in mended)
