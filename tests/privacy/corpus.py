"""Texts with a secret in them, and harmless look-alikes, by kind. They are model-written and model-labelled.

Values are made up when this runs. In a template, «P» is a random password with symbols, «A» one of letters and digits,
«H» a password that a person chose, «X» hex, «U» a UUID and «B» base64. «A40» has 40 characters. In a secret's
template the first such value is the secret, unless [[ ]] marks a longer stretch.
"""

import random
import re
import string
import uuid
from pathlib import Path

SYMBOLS = "!#$%&()*+,-./:;<=>?@[]^_{|}~"
ALPHABETS = {
    "P": string.ascii_letters + string.digits + SYMBOLS,
    "A": string.ascii_letters + string.digits,
    "B": string.ascii_letters + string.digits + "+/",
    "W": string.ascii_letters + string.digits + "-_",
    "C": string.ascii_uppercase + string.digits,
    "L": string.ascii_lowercase + string.digits,
    "X": "0123456789abcdef",
    "D": string.digits,
    "F": "0123456789ABCDEF",
}

SECRETS = {
    "flags": """
        psql-tool --password «P» --host db
        vault login --token «A32»
        app --api-key '«P»' serve
        gh-runner config --url https://x.test --token «C29»
        kubectl create secret generic db --from-literal=password=«H»
        mysql -u root -p«A» shop
        sshpass -p '«P»' ssh deploy@host
        docker login -u ci -p «A24» registry.test
        redis-cli -h cache -a «H» ping
        curl -u admin:«H» https://x.test/api
        curl -sS --user 'ann:«P»' https://x.test
        sqlcmd -S db -U sa -P '«H»'
        ldapsearch -x -D cn=admin -w «H» -b dc=x
        keytool -list -keystore a.jks -storepass «H»
        openssl pkcs12 -in a.p12 -passin pass:«H»
        echo «A36» | docker login --username ci --password-stdin
        java -Ddb.password=«H» -jar app.jar
        aws configure set aws_secret_access_key «B40»
        htpasswd -bc .htpasswd ann «H»
        unzip -P «H» backup.zip
        PGPASSWORD=«P» psql -h db
        docker run -e MYSQL_ROOT_PASSWORD=«H» mysql:8
        helm install a b --set auth.rootPassword=«A»,auth.database=shop
        az login --service-principal -u «U» -p [[«A34»]] --tenant x
        ["app", "--password", "«P»", "--verbose"]
    """,
    "config files": """
        db:¶  host: x¶  password: «P»¶  port: 5432
        [database]¶user = app¶password = «P»¶
        [client]¶password=«P»¶
        spring.datasource.password=«P»
        api_key = "«A32»"
        SMTP_PASS=«P»¶SMTP_PORT=25
        SECRET_KEY = '«P50»'
        secret_key_base: «X128»
        password: |¶  «P»¶next: 1
        client_secret: >-¶    «A40»¶
        passphrase: "[[correct horse battery staple]]"
        passphrase: [[velvet orbit maple thunder]]
        requirepass «A32»
        ENV API_TOKEN «A32»
        define('DB_PASSWORD', '«P»');
        $config['db_pass'] = '«H»';
        'secret' => '«X40»',
        psk="«H»"
        encryption_key: «B43»=
        <password>«H»</password>
        <add key="StripeSecret" value="«A32»" />
        <user username="admin" password="«H»" roles="manager"/>
        <key>APIKey</key>¶<string>«X32»</string>
        <property>¶  <name>db.password</name>¶  <value>«H»</value>¶</property>
        variable "db_password" {¶  type = string¶  default = "«H»"¶}
    """,
    "code": """
        const token = "«A32»";
        password := "«H»"
        client = Client(api_key="«X32»")
        API_KEY: str = "«A32»"
        conn.setPassword("«H»");
        requests.get(url, auth=("ann", "«H»"))
        smtp.login("ann@x.test", "«H»")
        os.getenv("DB_PASSWORD", "«H»")
        const secret = process.env.JWT_SECRET || "«A32»";
        os.environ["API_TOKEN"] = "«A32»"
        CREATE USER app WITH PASSWORD '«P»';
        ALTER USER 'a'@'%' IDENTIFIED BY '«P»';
        $env:API_KEY = "«A32»"
        ConvertTo-SecureString "«H»" -AsPlainText -Force
        {\\"access_token\\": \\"«W40»\\", \\"expires_in\\": 3600}
    """,
    "columns and tables": """
        Key                  Value¶---                  -----¶token                «A26»¶ttl                  1h
        DB_PASSWORD                 «P»¶DB_HOST                     db
        Password:                          «P»
        | api_key      | «X32» |
        │ service_role key │ «A40» │
        Access key ID,Secret access key¶id,«B40»
        user,password,role¶ann,«H»,admin
         id | email | api_token¶----+---+---¶  1 | a@x.test | «A32»¶(1 row)
        Unseal Key 1: «B44»
    """,
    "headers and URLs": """
        Authorization: Token «X40»
        Authorization: ApiKey «B58»==
        -H "Authorization: SSWS «W42»"
        authorization: Bot «A40»
        Authorization: AWS4-HMAC-SHA256 Credential=x/20260101/s3, SignedHeaders=host, Signature=«X64»
        Authorization: Digest username="a", nonce="n", response="«X32»"
        Proxy-Authorization: Basic «B28»
        > PRIVATE-TOKEN: «W20»
        Ocp-Apim-Subscription-Key: «X32»
        Set-Cookie: sid=«A32»; HttpOnly
        postgres://app:[[«A8»/«A8»]]@db:5432/shop
        mongodb+srv://app:«H»@cluster.x.test/db
        https://«X40»@github.test/a/b.git
        https://b.s3.test/k?X-Amz-Expires=60&X-Amz-Signature=«X64»
        https://a.blob.test/c?sv=2024-01-01&sp=r&sig=«A43»%3D
        https://maps.test/api?address=x&key=«W39»
        https://fn.test/api/run?code=«W54»==
        https://discord.com/api/webhooks/«D18»/[[«W68»]]
        otpauth://totp/a?secret=«C32»&issuer=x
    """,
    "two fields": """
        env:¶- name: DB_PASSWORD¶  value: «P»
        {"name": "API_TOKEN", "value": "«A32»"}
        {¶  "Name": "/prod/db/password",¶  "Type": "SecureString",¶  "Value": "«H»"¶}
        ParameterKey=DbPassword,ParameterValue=«H»
        aws ssm put-parameter --name /app/api_key --value «X32» --type SecureString
        {"value": "«A32»", "key": "client_secret"}
        "db_password": {¶  "sensitive": true,¶  "value": "«H»"¶}
        kind: Secret¶metadata:¶  name: a¶data:¶  db: «B24»¶
    """,
    "credential files": """
        machine api.test login ann password «A24»
        db.test:5432:shop:app:«P»
        //registry.test/:_authToken=«U»
        {"auths": {"r.test": {"auth": "«B36»"}}}
        users:¶- user:¶    client-key-data: «B120»
        [Interface]¶PrivateKey = «B43»=
        ann:[[$6$«A16»$«A86»]]:19000:0:99999:7:::
        github.com:¶    oauth_token: «X40»
        aws_session_token = «B200»
    """,
    "connection strings and logs": """
        Server=db;Database=shop;User Id=sa;Password=«H»;Encrypt=true
        DRIVER={x};UID=a;PWD=«H»
        AccountName=a;AccountKey=«B86»==;EndpointSuffix=x.test
        host=db user=app password=«H» dbname=shop
        jdbc:mysql://db/shop?user=a&password=«A»
        app:«H»@tcp(db:3306)/shop
        level=info msg="connecting" token=«A32» retries=3
        Config{User:app Password:«H» Port:5432}
        A temporary password is generated for root@localhost: «P12»
        The admin password is «H», please change it.
        Your new API key is «A32».
    """,
    "vendors' tokens": """
        [[glrt-«W20»]] [[xapp-1-«C11»-«X40»]] [[ASIA«C16»]] [[whsec_«A32»]] [[sk-ant-oat01-«W90»]] [[gsk_«A52»]]
        [[xai-«A80»]] [[pplx-«A48»]] [[r8_«A37»]] [[dop_v1_«X64»]] [[SG.«W22».«W43»]] [[shpat_«X32»]] [[dapi«X32»]]
        [[hvs.«W90»]] [[dp.pt.«A43»]] [[lin_api_«A40»]] [[ntn_«D11»«A35»]] [[figd_«W40»]] [[sbp_«X40»]]
        [[dckr_pat_«W27»]] [[glsa_«A32»_«X8»]] [[NRAK-«C27»]] [[PMAK-«X24»-«X34»]] [[ATATT3«W180»]] [[SK«X32»]]
        [[«D10»:AA«W33»]] [[pscale_pw_«W43»]] [[tskey-auth-«A12»-«A32»]] [[key-«X32»]] [[«X32»-us12]]
        [[sntrys_«B120»]] [[«A14».atlasv1.«A67»]] [[«A3»8Q~«W34»]] [[pat«A14».«X64»]] [[acme_live_«A32»]]
        [[zorp_«A40»]] [[sk-or-v1-«X64»]] [[1//0«W100»]] [[rubygems_«X48»]] [[re_«A8»_«A24»]]
    """,
}

HARMLESS = {
    "code": """
        token = next(tokens)
        password = getpass.getpass("Password: ")
        self.password = password
        def login(user, password=None, token: str = ""):
        api_key = os.environ["API_KEY"]
        const token = await getToken();
        fetch(url, { credentials: "include" })
        password: z.string().min(8),
        secret: process.env.JWT_SECRET,
        password = models.CharField(max_length=128)
        if (password !== confirmPassword) {
        headers = {"Authorization": f"Bearer {token}"}
        Authorization: `Bearer ${token}`,
        private String password;
        Password string `json:"password"`
        token, err := jwt.Parse(raw, keyFunc)
        let secret: Option<String> = None;
        class User:¶    password: str¶    api_key: Optional[str] = None
        password_hash = bcrypt.hashpw(password, salt)
        PASSWORD_FIELD = "password"
        <input type="password" name="password" placeholder="Password">
        key = hashlib.sha256(data).hexdigest()
        signature = base64.b64encode(digest)
        cookie = request.cookies.get("session")
        for key, value in items:¶    pass
    """,
    "packages and digests": """
        "jsonwebtoken": "^9.0.2",
        tiktoken = "^0.7.0"
        "js-tokens": "4.0.0", "cookie": "~0.6.0"
        tokenizers==0.15.2¶secretstorage>=3.3
        "integrity": "sha512-«B86»==",
        golang.org/x/oauth2 v0.21.0 h1:«B43»=
        commit «X40»¶    Fix token refresh
        «X7» rotate the api key
        nginx@sha256:«X64»
        checksum = "«X64»"
    """,
    "ids and public keys": """
        {"id": "msg_01«A22»", "tool_use_id": "toolu_01«A22»"}
        request_id=«U» status=200
        cus_«A14» pi_«A24» call_«A24» chatcmpl-«A29»
        "NextToken": "«B60»"
        Idempotency-Key: «U»
        cache_key = "user:42:profile"
        ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI«B43» ann@laptop
        public_key: «B43»=
        "Key": "reports/2026/summary.csv"
        traceparent: 00-«X32»-«X16»-01
        https://docs.test/document/d/«W44»/edit
        SHA256:«B43» ann@laptop (ED25519)
    """,
    "placeholders": """
        API_KEY=your-api-key-here
        password: ${DB_PASSWORD}
        token: ${{ secrets.GITHUB_TOKEN }}
        password: "{{ vault_db_password }}"
        export OPENAI_API_KEY=sk-...
        Authorization: Bearer <token>
        postgres://user:password@localhost:5432/db
        password: ********
        DB_PASSWORD=
        mysql -u root -p shop
        --password "$DB_PASSWORD"
        TOKEN=$(cat /run/token)
    """,
    "settings about secrets": """
        PASSWORD_MIN_LENGTH=12¶TOKEN_TTL=3600
        max_tokens: 4096¶"input_tokens": 1200
        secretName: tls-cert
        - name: DB_PASSWORD¶  valueFrom:¶    secretKeyRef:¶      name: db¶      key: password
        permissions:¶  id-token: write
        PasswordAuthentication no
        token_url: https://auth.test/oauth/token
        "pad_token": "<pad>", "eos_token": "</s>"
        private_key: ~/.ssh/id_ed25519
        secrets: inherit
        persist-credentials: false
        PRIMARY KEY (id), sort_key = created_at
    """,
    "prose, help and logs": """
        Forgot your password? Reset it here.
        --password PASSWORD   the password to log in with
        --token string        Bearer token for authentication
        Use the --password option to give it.
        password: The password of the user.
        Error: invalid token: expired
        SyntaxError: Unexpected token '<'
        FATAL: password authentication failed for user "app"
        "password": "Enter your password"
        tests/test_token.py::test_password_reset PASSED
        --- PASS: TestLogin (0.01s)
        Failed password for ann from 10.0.0.1 port 22 ssh2
        docker run -p 8080:80 -u 1000:1000 nginx
        The token is valid for 3600 seconds.
    """,
}


def _value(rng, kind, length):
    if kind == "U":
        return str(uuid.UUID(int=rng.getrandbits(128)))
    if kind == "H":
        word = rng.choice(["Summer", "hunter", "Tr0ub4dor", "P@ssw0rd", "dragon", "Wint3r", "blueFalcon"])
        return word + str(rng.randrange(2, 2030)) + rng.choice(["", "!", "#"])
    return "".join(rng.choices(ALPHABETS[kind], k=int(length or rng.randrange(12, 25))))


def filled(template, rng):
    """The text, and its secret."""
    if "[[" not in template:
        template = re.sub("«.*?»", r"[[\g<0>]]", template, count=1)
    template = template.replace("[[", "⟦").replace("»]]", "»⟧").replace("]]", "⟧").replace("¶", "\n")
    text = re.sub(r"«(\w)(\d*)»", lambda found: _value(rng, *found.groups()), template)
    secret = re.search("⟦(.*)⟧", text)
    return text.replace("⟦", "").replace("⟧", ""), secret and secret[1]


def cases(table, seed, times):
    rng = random.Random(seed)
    for kind, lines in table.items():
        templates = lines.split() if kind == "vendors' tokens" else [line[8:] for line in lines.splitlines()[1:-1]]
        for template in templates * times:
            yield kind, *filled(template, rng)


def whole_outputs(file_name, seed):
    """Each command of the file, its output, and the secrets in that. A value in «» is one, and one in ⟨⟩ is not."""
    rng = random.Random(seed)
    for block in ("\n" + Path(__file__).with_name(file_name).read_text(encoding="utf-8")).split("\n$ ")[1:]:
        command, _, template = block.partition("\n")
        output, secrets = "", []
        for text, mark, kind, length in re.findall(r"([^«⟨]*)(?:([«⟨])(\w)(\d*)[»⟩])?", template):
            value = _value(rng, kind, length) if mark else ""
            output += text + value
            if mark == "«":
                secrets.append(value)
        yield command, output, secrets


def survives(secret, clean):
    """Even a piece counts, if it is long enough to be no chance."""
    size = min(8, len(secret))
    return any(secret[start : start + size] in clean for start in range(len(secret) - size + 1))
