use super::*;
use crate::config::parse_toml;
use crate::config::schema::ConfigFile;
use crate::domain::Plan;
use crate::provider::Remote;

const PROVIDERS: &str = "
[providers.a]
kind = 'openai'
base_url = 'http://a.test/v1'
api_key = 'shared-key'
context_window = 9000
models.Small = { context_window = 3000, price = { input = 1, output = 2 } }
[providers.b]
kind = 'anthropic'
api_key = 'key-of-b'
[providers.unused]
kind = 'openai'
api_key = 'env:LAYBY_TEST_UNSET'
[models]
main = 'A/big'
";

fn load(text: &str, variables: &[(&str, &str)]) -> Result<ModelsConfig, String> {
    let ConfigFile { providers, models, subagents, agents, watchdogs, .. } = parse_toml(text)?;
    let sections = Sections {
        providers,
        models,
        child: subagents.model,
        agents: &agents,
        watchdogs: &watchdogs,
    };
    let variable = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(Some(folder.path().into())).unwrap();
    ModelsConfig::new(sections, variable, &home, &mut Secrets::new(home.root()))
}

fn remote(model: &ModelConfig) -> &Remote {
    let Source::Remote(remote) = &model.source else { panic!("{} is a script", model.id) };
    remote
}

fn key(model: &ModelConfig) -> &str {
    remote(model).key().unwrap_or_default()
}

#[test]
fn the_environment_picks_a_model_and_each_key_goes_only_to_its_vendor() {
    let (openai, anthropic) = (("OPENAI_API_KEY", "o"), ("ANTHROPIC_API_KEY", " a\n"));
    let (server, model) = (("LAYBY_BASE_URL", "http://s.test/v1/"), |name| ("LAYBY_MODEL", name));
    for (variables, expected) in [
        (
            vec![anthropic],
            "anthropic/claude-sonnet-5-5 https://api.anthropic.com/v1 Anthropic Messages a",
        ),
        (
            vec![anthropic, model("x")],
            "anthropic/x https://api.anthropic.com/v1 Anthropic Messages a",
        ),
        (vec![anthropic, openai], "openai/gpt-4.1 https://api.openai.com/v1 Responses o"),
        (
            vec![anthropic, openai, model("claude-x")],
            "anthropic/claude-x https://api.anthropic.com/v1 Anthropic Messages a",
        ),
        (vec![anthropic, server, model("org/x")], "env/org/x http://s.test/v1 Chat Completions "),
        (vec![openai, server, model("x")], "env/x http://s.test/v1 Chat Completions o"),
    ] {
        let config = load("", &variables).unwrap();
        let (main, Remote { base_url, protocol, .. }) = (config.main(), remote(config.main()));
        assert_eq!(format!("{} {base_url} {} {}", main.id, protocol.name(), key(main)), expected);
    }
    assert!(load("", &[("OPENAI_API_KEY", " ")]).unwrap().is_tour());

    let elsewhere = "[providers.p]\nkind = 'anthropic'\nbase_url = 'http://p.test'\n[providers.q]\nkind = 'anthropic'\n[models]\nmain = 'p/m'";
    let config = load(elsewhere, &[anthropic]).unwrap();
    assert_eq!(
        ["p/m", "q/m", "anthropic/m"].map(|it| key(&config.named(it).unwrap()).to_owned()),
        ["", "a", "a"]
    );
}

#[test]
fn the_protocol_follows_from_the_url_and_the_models_name() {
    let chat = |dialect| format!("Chat {{ dialect: {dialect}, cap: MaxTokens }}");
    let claude = |is_adaptive| format!("Anthropic {{ adaptive_thinking: {is_adaptive} }}");
    let at = |url| format!("kind = 'openai', base_url = '{url}'");
    let anthropic = || "kind = 'anthropic'".to_owned();
    for (settings, name, protocol) in [
        ("kind = 'openai'".to_owned(), "m", "Responses".to_owned()),
        (
            "kind = 'openai', api = 'chat'".to_owned(),
            "m",
            "Chat { dialect: Generic, cap: MaxCompletionTokens }".to_owned(),
        ),
        (at("http://localhost:11434/v1"), "m", chat("Ollama")),
        (at("https://openrouter.ai/api/v1"), "m", chat("OpenRouter")),
        (at("https://api.deepseek.com"), "m", chat("DeepSeek")),
        (at("https://generativelanguage.googleapis.com/v1beta/openai/"), "m", chat("Gemini")),
        (anthropic(), "claude-3-7-sonnet-latest", claude(false)),
        (anthropic(), "claude-sonnet-4-20250514", claude(false)),
        (anthropic(), "claude-opus-4-5-20251101", claude(false)),
        (anthropic(), "claude-opus-4-6", claude(true)),
        (anthropic(), "claude-opus-5", claude(true)),
    ] {
        let config =
            load(&format!("providers.p = {{ {settings} }}\nmodels.main = 'p/{name}'"), &[])
                .unwrap();
        assert_eq!(format!("{:?}", remote(config.main()).protocol), protocol, "{settings} {name}");
    }
}

#[test]
fn each_role_has_its_models_in_order() {
    let agents = "
        [agents.own]
        model = 'b/own'
        thinking = 'high'
        [agents.keyed]
        api_key = 'own-key'
        [agents.apart]
        base_url = 'http://apart.test'
        isolated = true";
    let roles = "compaction = 'a/small'\nfallback = 'a/spare'\nthinking = 'low'\n[subagents]\nmodel = 'a/child'";
    let (full, bare) =
        (load(&format!("{PROVIDERS}{roles}{agents}"), &[]).unwrap(), load(PROVIDERS, &[]).unwrap());
    let plan = &Plan::default();
    for (config, agent, purpose, expected, thinking) in [
        (&full, None, Purpose::Reply, "a/big a/spare", Some(Thinking::Low)),
        (&full, None, Purpose::Summary, "a/small a/spare", Some(Thinking::Off)),
        (&full, Some("other"), Purpose::Reply, "a/child a/spare", Some(Thinking::Low)),
        (&full, Some("Own"), Purpose::Reply, "b/own a/child a/spare", Some(Thinking::High)),
        (&full, Some("own"), Purpose::Summary, "a/small a/spare", Some(Thinking::Off)),
        (&full, Some("keyed"), Purpose::Reply, "a/child a/child a/spare", Some(Thinking::Low)),
        (&full, Some("apart"), Purpose::Summary, "a/child", Some(Thinking::Off)),
        (&bare, Some("any"), Purpose::Reply, "a/big", None),
        (&bare, None, Purpose::Summary, "a/big", Some(Thinking::Off)),
    ] {
        let casting = Casting { agent, plan, purpose };
        let (first, spares) = config.cast(casting);
        let ids: Vec<_> = [&first].into_iter().chain(&spares).map(|it| it.id.as_str()).collect();
        assert_eq!(
            (ids.join(" ").as_str(), config.thinking(casting)),
            (expected, thinking),
            "{casting:?}"
        );
        assert_eq!(key(&first).is_empty(), agent == Some("apart"));
    }
    let plan = &Plan { thinking: Some(Thinking::Medium), ..Plan::default() };
    assert_eq!(
        full.thinking(Casting { agent: Some("own"), plan, purpose: Purpose::Reply }),
        plan.thinking
    );
    assert_eq!(full.unpriced(), ["a/big", "a/child", "a/spare", "b/own"]);
    assert_eq!(
        ["a/SMALL", "a/new", "b/new"].map(|it| full.named(it).unwrap().window),
        [3000, 9000, 200_000]
    );
}

#[test]
fn the_watchdogs_have_their_defaults_and_the_last_follows_the_third() {
    let seconds = |more: &str| {
        let it = load(more, &[]).unwrap().watchdogs;
        [it.first_token, it.stream_silence, it.no_substantive_output, it.thinking_only]
            .map(|it| it.as_secs())
    };
    assert_eq!(seconds(""), [1800, 600, 1200, 3600]);
    assert_eq!(
        seconds("watchdogs = { first_token = '1h', no_substantive_output = '1m' }"),
        [3600, 600, 60, 180]
    );
}

#[test]
fn a_mistake_is_named() {
    for (more, words) in [
        ("fallback = 'c/m'", "models.fallback: there is no [providers.c]"),
        ("compaction = 'a'", "name the model too"),
        ("fallback = 'unused/m'", "LAYBY_TEST_UNSET is not set"),
        ("thinking = 'max'", "not one of: off, low, medium, high"),
        ("[agents.x]\nisolated = true", "[agents.x]: it is isolated, but the provider a is shared"),
        ("[agents.x]\nbase_url = 'x.test'", "[agents.x]: base_url must be a URL"),
        ("[watchdogs]\nfirst_token = '4s'", "first_token must be from \"5s\" to \"1h\""),
        ("[watchdogs]\nno_substantive_output = '3h'", "must be from \"1m\" to \"2h\""),
        ("[providers.c]\nkind = 'anthropic'\napi = 'chat'", "which has no `api`"),
        ("[providers.c]\nkind = 'script'", "needs a `file`"),
        ("[providers.b.models.m]\ncontext_window = 0", "nonzero"),
        ("[providers.b.models.m]\nprice = { input = -1, output = 1 }", "not an amount of money"),
        ("[providers.b.models.m]\nprice = { input = 1 }", "missing field `output`"),
    ] {
        let problem = load(&format!("{PROVIDERS}{more}"), &[]).err().unwrap();
        assert!(problem.contains(words), "{problem}");
    }
    let dedicated = format!("{PROVIDERS}[agents.x]\nmodel = 'b/m'\nisolated = true");
    assert_eq!(key(&load(&dedicated, &[]).unwrap().agents["x"].model), "key-of-b");
}
