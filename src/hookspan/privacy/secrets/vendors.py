"""How vendors' tokens begin, or what shape they have. `tokens` looks for them."""

# Each is followed by a random body of at least 16 characters.
PREFIXES = {
    # Models and AI tools.
    "OpenAI and Anthropic": "sk- sk-ant-",
    "Bedrock": "ABSK bedrock-api-key-",
    "Hugging Face": "hf_ api_org_",
    "Groq, xAI and Perplexity": "gsk_ xai- pplx-",
    "Replicate, Fireworks and Together": "r8_ fw_ tgp_v1_",
    "Cerebras, NVIDIA and Anyscale": "csk- nvapi- esecret_",
    "Pinecone, Jina and Voyage": "pcsk_ jina_ pa-",
    "LangSmith, LlamaIndex and Logfire": "lsv2_ ls__ llx- pylf_v1_",
    "Tavily, Firecrawl and Apify": "tvly- fc- apify_api_",
    "E2B, Sourcegraph and Weights & Biases": "e2b_ sgp_ wandb_v1_",
    # Code hosts, CI and registries.
    "GitHub": "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_",
    "GitLab": "glpat- gldt- glrt- glptt- glcbt- glft- gloas- glsoat- glimt- glagent- glffct- GR1348941",
    "Atlassian": "ATATT ATCTT ATBB BBDC-",
    "Buildkite and CircleCI": "bkua_ bkct_ CCIPAT_ CCIPRJ_",
    "Sonar and Snyk": "squ_ sqp_ sqa_ snyk_uat.",
    "Package registries": "npm_ pypi- rubygems_ CLOJARS_ oy2 jsrp_",
    "Artifactory": "AKCp cmVmd",
    "Docker": "dckr_pat_ dckr_oat_ SWMTKN-1-",
    # Clouds.
    "AWS sessions": "IQoJb3JpZ2lu FwoGZXIvYXdz",
    "Google": "AIza ya29. GOCSPX- 1//0",
    "Alibaba, Tencent and Yandex": "LTAI AKID AQVN y0_",
    "DigitalOcean": "dop_v1_ doo_v1_ dor_v1_",
    "Fly": "fo1_ fm1a_ fm1r_ fm2_",
    "Netlify and Vercel": "nfp_ nfc_ nfo_ vcp_ vck_ vca_",
    "Cloudflare": "cfat_ cfut_ cfk_ v1.0-",
    "Heroku, Render, Deno and OpenShift": "HRKU- rnd_ ddp_ sha256~",
    "Tailscale and Defined Networking": "tskey- dnkey-",
    "Other infrastructure": "pul- tfp_",
    # Data and vaults.
    "Databricks and Prefect": "dapi dose pnu_ pnb_",
    "Supabase and Neon": "sbp_ sb_secret_ napi_ npg_",
    "PlanetScale": "pscale_pw_ pscale_tkn_ pscale_oauth_",
    "Aiven, Astra, CockroachDB and Xata": "AVNS_ AstraCS: CCDB1_ xau_",
    "Vault": "hvs. hvb. hvr.",
    "Doppler": "dp.pt. dp.st. dp.ct. dp.sa. dp.scim.",
    "1Password and age": "ops_eyJ AGE-SECRET-KEY-1",
    # Payments and shops.
    "Stripe": "sk_ rk_live_ rk_test_ whsec_",
    "Square": "sq0atp- sq0csp- EAAA",
    "Shopify": "shpat_ shpss_ shpca_ shppa_",
    "Braintree and Plaid": "access_token$production$ access-production- access-sandbox-",
    "Flutterwave, Paddle, Mercado Pago and Polar": "FLWSECK- FLWSECK_TEST- pdl_live_ APP_USR- polar_oat_",
    "EasyPost, Shippo and Duffel": "EZAK EZTK shippo_live_ shippo_test_ duffel_live_ duffel_test_",
    # Messages.
    "Slack": "xoxa- xoxb- xoxc- xoxd- xoxe- xoxe. xoxo- xoxp- xoxr- xoxs- xapp-",
    "SendGrid, Brevo, Resend and MailerSend": "SG. xkeysib- xsmtpsib- re_ mlsn.",
    "Meta and X": "EAAB EAAC EAAG EAAM AAAAAAAAAAAAAAAAAAAAA",
    # Monitoring.
    "Sentry": "sntrys_ sntryu_",
    "Grafana": "glsa_ glc_ eyJrIjoi",
    "New Relic": "NRAK- NRII- NRAA- NRIQ-",
    "Dynatrace, PostHog and Honeycomb": "dt0c01. dt0s16. phx_ hcaik_ hcxik_",
    # Office.
    "Notion and Linear": "ntn_ secret_ lin_api_ lin_oauth_",
    "Figma, Postman and Contentful": "figd_ PMAK- CFPAT-",
    "HubSpot and Dropbox": "pat-na1- pat-eu1- sl.",
    "Adobe, Frame.io, ReadMe and 42": "p8e- fio-u- rdme_ s-s4t2ud-",
}

# These have no prefix that would do, or one that ordinary words have too. They are looked for only in a word that has a
# digit, a capital or 20 letters in a row.
SHAPES = {
    "AWS": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}(?![A-Za-z0-9])",
    "Slack, at its shortest": r"xox[a-z]-(?![a-z-]{10})[A-Za-z0-9-]{10,}",
    "a JWT": r"eyJ[\w-]{8,256}\.[\w-]{8,}(?:\.[\w-]*)*",
    "a long JWT, whose end a cut may have taken": r"eyJ[\w-]{257,}(?:\.[\w-]*)*",
    "Twilio": r"SK[0-9a-f]{32}(?![0-9a-z])",
    "Mailgun": r"(?:key-[0-9a-f]{32}|[0-9a-f]{32}-[0-9a-f]{8}-[0-9a-f]{8})(?![\w-])",
    "Mailchimp": r"[0-9a-f]{32}-us\d{1,2}(?![\w-])",
    "Airtable": r"pat[A-Za-z0-9]{14}\.[0-9a-f]{64}",
    "Telegram": r"(?:bot)?\d{8,10}:AA[\w-]{30,}",
    "Discord": r"[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}",
    "Terraform Cloud": r"[A-Za-z0-9]{14}\.atlasv1\.[\w=-]{40,}",
    "Microsoft Entra": r"[\w~.-]{3}\dQ~[\w~.-]{30,}",
    "Azure": r"[A-Za-z0-9+/]{52}JQQJ9[A-Za-z0-9+/=]{20,}",
    "Azure's storage": r"[A-Za-z0-9+/]{76}(?:\+ASt|ACDb|\+ABa)[A-Za-z0-9+/]{6}==",
    "New Relic": r"[0-9a-f]{32,36}(?:FFFF)?NRAL",
    "Mapbox": r"sk\.eyJ[\w.-]{20,}",
    "Vault, before 1.10": r"[sb]\.(?=[a-z]{0,23}[A-Z0-9])(?=[A-Za-z]{0,23}\d)[A-Za-z0-9]{24}(?![\w(])",
    "Asana": r"[12]/\d{13,16}(?:/\d{13,16})?:[0-9a-f]{32}",
    "crates.io": r"cio[A-Za-z0-9]{32}(?!\w)",
    "1Password": r"A3-[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}",
    "a private key in base64 once more": (
        r"LS0tLS1CRUdJTi(?:BSU0EgUFJJVkFU|BQUklWQVRF|BFQyBQUklWQVRF|BPUEVOU1NIIFBS)[A-Za-z0-9+/]+=*"
    ),
    "a password's hash": r"(?:pbkdf2_sha\d{1,3}|SCRAM-SHA-256)\$\d{3,8}[$:][\w+/=$:.]{20,}",
    "PostgreSQL's older hash": r"md5[0-9a-f]{32}(?!\w)",
    "k3s": r"K10[0-9a-f]{64}::\w{1,16}:\w+",
}
