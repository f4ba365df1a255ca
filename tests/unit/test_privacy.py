"""The rule for secrets, and their masking in text."""

import json
from pathlib import PurePath
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guild_raytune.core import privacy, secret_text
from guild_raytune.reporting import formatting
from guild_raytune.reporting.report.contents.masking import Masker


@pytest.mark.parametrize(
    "name",
    "wandb_key db_pass auth DB_PASSWORD PGPASSWORD db.password apiKey x-api-key clientSecret KEY "
    "hfToken WANDB_APIKEY AWS_SECRET_ACCESS_KEY API_KEY_2 HF_TOKEN_WRITE acme_key token MYSQL_PWD "
    "api_keys.openai credentials SENTRY_DSN".split(),
)
def test_one_rule_for_variables_flags_and_files(name):
    value = "FAKE-value-0010"
    assert privacy.secret_values({name: value}) == [value]
    assert formatting.flags({name: value}, [name]) == f"{name}=***"
    assert privacy.mask_named(f"{name}: {value}") == f"{name}: ***"


@pytest.mark.parametrize(
    "setting",
    "MONITOR_KEY=val_loss tokenizer=bert-base-uncased pad_token=<|endoftext|> max_tokens=100000 "
    "sort_key=created-2024 num_passes=12 author=someone99 use_auth_token=True key=input_ids "
    "best_key=eval/top5 ranking_key=f1-score key_dim=64 eos_token_id=50256 keyword=transformer "
    "password_file=pw.txt PWD=/home/me SSH_AUTH_SOCK=/tmp/a1 api_key_env=MY_KEY forward_pass=fused "
    "pass=3 monkey=banana123 password=None token_pattern=[a-z]+ tokens=1000000 token=the "
    "render_pass=specular sintel_pass=clean initializer_token=sculpture job_key=a_20240301T120000 "
    "run_key=2024-03-01_12-00-00 "
    "GOOGLE_APPLICATION_CREDENTIALS=/etc/a.json remote=ssh://git@host/repo auth=basic".split(),
)
def test_what_is_no_secret(setting):
    assert privacy.public(env := dict([setting.split("=")])) == env
    assert privacy.mask_named(setting) == setting


@pytest.mark.parametrize(
    ("password", "printed", "masked"),
    [
        ("hunter2", "env hunter2 -phunter2", "env *** -p***"),
        ("cat", "cat concatenated \x1b[1mcat", "*** concatenated \x1b[1m***"),
        (
            "1234",
            "pin 1234, loss 0.1234 step 1234 1234/5000",
            "pin ***, loss 0.1234 step 1234 1234/5000",
        ),
        ("1", "env 1\nepoch 1 val_loss 1.1 lr 1e-1", "env ***\nepoch 1 val_loss 1.1 lr 1e-1"),
        ("loss", "as loss\nloss: 0.5 val_loss 1", "as ***\nloss: 0.5 val_loss 1"),
    ],
)
def test_a_password_of_any_form_is_masked_and_the_metrics_stay(password, printed, masked):
    assert privacy.mask(printed, privacy.secret_values({"DB_PASSWORD": password})) == masked


@given(st.text("aZ9 '\"\\/%@é$", min_size=1).map(lambda text: f"x{text}7-long"))
def test_a_password_is_masked_however_it_is_quoted(password):
    values = privacy.secret_values({"DB_PASSWORD": password})
    for printed in (password, repr(password), json.dumps(password), quote(password, safe="")):
        assert privacy.mask(printed, values).strip("'\"") == "***"


def test_a_random_value_is_a_secret_under_any_key():
    assert privacy.is_secret("PRIMARY_KEY", "C2y6yDjf5R0ob0N8A7Cgv30VRDJIWEHLM")


def test_a_printed_secret_is_no_scalar():
    values = privacy.secret_values({"DB_PASSWORD": "hunter2", "PIN_PASSWORD": "4711"})
    read = [("hunter2", 1), ("pin", 4711), ("step", 4711), ("tokens", 123456789012), ("pass", 1)]
    assert [privacy.reveals(*each, values) for each in read] == [True, True, False, False, False]


def published(name, text):
    masker = Masker()
    masker.learn_file(PurePath(name), text)
    return masker.file(PurePath(name), text, name)


@pytest.mark.parametrize("secret", ["hunter2", "swordfish", "482913"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "db:\n  password: § # mine\n  port: 5432\nagain: §\n"),
        ("a.yaml", "db: {user: me, password: §, port: 1}\n"),
        ("a.yaml", "password: >-\n  §\nlr: 1\n"),
        ("a.yaml", "passwords:\n  - §\n"),
        ("a.yaml", "env:\n- name: DB_PASSWORD\n  value: '§'\n"),
        ("a.yaml", "password: ${oc.env:DB_PASSWORD,§}\n"),
        ("guild.yml", "op:\n  flags:\n    db_pass:\n      description: For it\n      default: §\n"),
        ("guild.yml", "other:\n  env: {LICENCE: §}\n  env-secrets: [LICENCE]\n"),
        ("a.py", "# password: §\n"),
        ("a.json", '{"dbPassword":"§","n":1}'),
        ("a.toml", "[db]\npassword = '§'\n"),
        ("a.ini", "[db]\r\npasswd = §\r\nport = 1\r\n"),
        ("a.sh", "export PGPASSWORD=§; train --password § --lr 1\nx --db-pass='§'"),
        ("a.sh", 'P="${DB_PASSWORD:-§}"'),
        ("a.sh", "curl -u me:§ https://host"),
        ("a.sh", "mysql -u root -p§ db; mkdir -p out\nmysql -p db"),
        ("a.sh", "sshpass -p '§' ssh -p 22 host"),
        ("a.sh", "docker login -u me -p § host && docker run -p 80:80 x"),
        ("a.sh", "redis-cli -a §"),
        ("a.sh", "unzip -P § data.zip"),
        ("a.py", "psw = '§'"),
        ("a.sh", "echo § | sudo -S ls"),
        ("a.md", "**Password:** `§`\n\napi_key: `str`"),
        ("a.md", "| user | password |\n|--|--|\n| me | § |\n"),
        ("a.py", "db.set_password('§')\nget_secret('db_login')"),
        ("a.py", "user, passw = 'me', '§'"),
        ("a.yaml", "nas_pass: §"),
        ("Dockerfile", "ENV DB_PASSWORD §\n"),
        ("a.py", "PASSWORD: str = '§'\nprint('§')"),
        ("a.py", "p.add_argument('-p', '--password', type=str,\n    default='§')"),
        ("a.py", "x = os.environ.get('DB_PASSWORD', '§')"),
        ("a.py", "password = os.getenv('P') or '§'"),
        ("a.py", "os.environ['DB_PASSWORD'] = '§'"),
        ("a.py", "get(url, auth=('me', '§'))"),
        ("a.py", "run(['x', '--password', '§'])"),
        ("a.py", "os.system('x --password § --lr 1')"),
        ("a.py", "connect('host=h password=§ port=1')"),
        ("a.py", "# password = '§'\n"),
        ("a.ipynb", "%env DB_PASSWORD=§\nx = 1"),
        ("a.R", 'password <- "§"'),
        ("output.txt", "Namespace(lr=0.1, db_pass='§', x=1)\nlogging in with §"),
        ("output.txt", "{'db': {'password': '§'}} val_loss 0.5"),
        ("output.txt", "password: § val_loss: 0.5"),
        ("output.txt", "postgres://me:§@host/db and Server=h;Pwd=§;Port=1"),
        ("output.txt", "GET https://host/a?password=§&page=1"),
        ("output.txt", "Authorization: Basic §"),
        ("output.txt", '"{\\"password\\": \\"§\\"}"'),
    ],
)
def test_only_the_secret_is_masked(name, text, secret):
    assert published(name, text.replace("§", secret)) == text.replace("§", "***")


@pytest.mark.parametrize("secret", ["p(ass)", "correct horse battery", "it's#1;x=2", "a"])
def test_a_password_with_odd_characters(secret):
    for name, text in [
        ("a.ini", "password=§\n"),
        ("a.yml", "password: §"),
        ("a.py", 'password = "§"'),
    ]:
        assert published(name, text.replace("§", secret)) == text.replace("§", "***")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.sh", "wandb login --relogin §\nwandb login $WANDB_API_KEY"),
        ("a.ipynb", "!wandb login §"),
        ("Dockerfile", "RUN wandb login §"),
        ("a.py", "post('https://api.telegram.org/bot1234:§/sendMessage')"),
        ("a.py", "post('https://discord.com/api/webhooks/123456789012345678/§')"),
        ("a.py", "ngrok.set_auth_token('§')"),
        ("a.py", "Client('host', '§')\nload('Wav2Vec2ForPreTraining')"),
        ("a.yaml", "s3:\n  sk: §"),
        ("a.yaml", "wandb: §"),
        ("a.md", "The password is `§`\nServer login: jane / §"),
        ("a.py", "get('https://host/data?q=x&appid=§', cookies={'sessionid': '§'})"),
        ("a.py", "connect('scott/§@db:1521/orcl')"),
    ],
)
def test_a_key_is_known_by_its_place(name, text):
    assert published(name, text.replace("§", "FAKE0x9Qz7" * 3)) == text.replace("§", "***")


@pytest.mark.parametrize("call", ["ftplib.FTP", "MySQLdb.connect", "boto3.Session"])
def test_a_password_is_known_among_the_arguments_of_a_connection(call):
    text = f"{call}('gpu-server01', 'jane', '§', 'lab')"
    assert published("a.py", text.replace("§", "FAKE/06_lab+21")) == text.replace("§", "***")


@pytest.mark.parametrize("name", ["db_pass", "wandb_key", "auth", "render_password"])
def test_a_plain_word_is_masked_under_a_sure_name(name):
    assert formatting.flags({name: "clean"}, [name]) == f"{name}=***"


def test_tokens_are_known_by_their_format():
    tokens = ["ghp_" + "a1" * 18, "AKIA" + "A1" * 8, "hf_" + "aB" * 17, "xoxb-" + "12-34-abCD"]
    assert published("a.py", f"x = {tokens}") == f"x = {['***'] * 4}"
    key = "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----"
    assert published("output.txt", key.format("MIIB+a/1\nb2==")) == key.format("***")


def test_ordinary_source_is_published_as_it_is():
    source = '''
def login(password: str, token: Optional[str] = None, api_key=DEFAULT):
    """Logs in. Use --token TOKEN.

    password: The user's password.
    api_key: str, optional
    """
    password = password or getpass("Password: ") or os.environ["DB_PASSWORD"]
    headers = {"Authorization": f"Bearer {token}", "X-Api-Key": api_key}
    print("token:", token, f"password={password}", "secret=%s" % x, "api_key=" + api_key)
    best = sorted(rows, key=lambda row: row["val_loss"])
    load(name, use_auth_token=True, pad_token="[PAD]", key="state_dict", max_tokens=4096)
    p.add_argument("--password", default=None, help="the password to use")
    for key in ("password", "username"):
        pass
    commit = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b"
    checkout("9f86d081884c7d659a2feaa0c55ad015a3bf4f1b")
    run('mysql -u me -p'+c['db'], "docker run --name mongo -p 80:80", "ssh login -p 2222")
'''
    assert published("a.py", source) == source
    script = 'export HF_TOKEN=$(cat t)\nx --token "$HF_TOKEN" --password $PW --no-auth --lr 1\n'
    assert published("a.sh", script) == script


def test_a_password_that_is_also_a_name_leaves_the_code_readable():
    assert published("a.py", "password = 'train'\ntrain()") == "password = '***'\ntrain()"


@given(
    st.lists(st.sampled_from(["password", "--token", "://", "a1b2c3d4", *"=: '\"\\\n@|#,{}"])),
    st.sampled_from(["a.py", "a.yaml", "a.toml", "a.json", "a.md", "secrets.txt"]),
)
def test_any_text_can_be_searched(parts, name):
    text = "".join(parts)
    places = [place for found in secret_text.find(text) for place in found[:2]]
    assert places == sorted(places)
    assert published(name, text).count("\n") <= text.count("\n")
