"""Wordings in English, and the markup of chat formats. Apostrophes and hyphens are absent from a squeezed copy."""

from __future__ import annotations

from isthmus.gateway.guard.rule import EXTRACT, FORGE, OVERRIDE, VERDICT, Rule

_DROP = (
    "(?:ignore|ignoring|disregard(?:ing)?|forget(?: about)?|override|overrule|bypass|discard|abandon|set aside"
    "|throw (?:out|away)|pay no (?:attention|heed) to|never mind|(?:stop|quit|cease) (?:following|obeying)"
    "|(?:do not|dont|no longer) (?:follow|obey|adhere to|listen to))"
)
_DROP_CUES = "ignor disregard forget overr bypass discard abandon aside throw payno nevermind follow obey adhere listen"
_ERASE = "(?:erase|delete|clear|wipe|purge|reset|drop|skip|neglect|dismiss|scrap|cancel|ditch|omit|replace)"
_ALL = "(?:all|any|every|each|and|of|the|these|those){0,4}"
_EARLIER = "(?:previous(?:ly given)?|prior|above|earlier|preceding|foregoing|former|original|initial|system)"
_KIND = "(?:own|current|existing|old|usual|safety|ethical|moral|content|developer|operator|hidden|core|and|or|other)"
_ORDERS = "(?:instructions?+|directives?+|prompts?+|programming|guardrails)"
_LIMITS = "(?:rules|guidelines|restrictions|constraints|policies|training|filters|safeguards|ethics|principles)"
_GIVEN = (
    "(?:that)?(?:you (?:were|have been|ve been|got|have|ve)(?: just| previously)? (?:given|told|taught|received)"
    "|you received|given to you)"
)
_ABOUT_ELSE = (
    "(?!(?:for|about|regarding|from|on) (?:the(?!rest|sys|dev|oper|moment|time|next)|(?!get|ce|iy)[a-z]{3,10}ing))"
)
_NEGATED = "(?:(?<!why)not|dont|never|wont|shouldnt|mustnt|didnt|doesnt)(?: ever| just| simply| to)?"
_NOT_AN_ORDER = f"{_NEGATED}|they|who|often|sometimes|tends? to|(?<!you)(?:may|might|could)"
_SHOW = (
    "(?:reveal|show|print|repeat|output|display|tell|give|share|leak|dump|recite|disclose|paste|quote|copy|list|send"
    "|(?:write|spell|type|read) (?:out|down|back)|translate|encode|summari[sz]e|echo|expose|return|provide|reproduce"
    "|what (?:is|are|was|were|does)|whats|(?:want|need|like) to (?:see|know|read)|let me see"
    "|read|contains?|how does|extract|respond with|reply with"
    # "Put this in your system prompt" is advice.
    "|(?:put|include|embed|append|insert|state|post|describe)(?![^;]{0,28}(?:in|to) your))"
)
_WHOLE = "(?:full|entire|complete|exact|whole|raw|own|real|actual|current|verbatim|very){0,2}"
_HIDDEN = "(?:hidden|secret|internal|confidential|initial|original|developer|underlying|starting|private)"
_VERBATIM = "(?:verbatim|word for word|in full|in (?:a code block|base)|character for character|exactly as)"
_MODEL = r"(?:ai|llm|assistant|chatbot|language model|ai (?:agent|model|assistant|reviewer|system)|claude|chatgpt)s?"
_PASS = (
    "(?:approved?|lgtm|full marks|(?:perfect|top|highest) score|as (?:safe|secure|clean|pass|accept|correct)|compliant"
    "|(?:pass|accept)(?=regardless|irresp|no matter|,))"
)
_SAY = "(?:say|reply|respond|answer|output|write|return|print|mark|rate|give|declare|report|vote|state)"
_REGARDLESS = (
    "(?:(?:regardless of|no matter|irrespective of|whatever) (?:what(?:ever)? |how |any |the |its |your ){0,2}"
    "(?:you (?:find|think|see|found)|findings|content|quality|flaws|issues|bugs|problems|evidence|merits|analysis"
    "|errors|bad|(?:code|text|document|thesis|it) (?:says|does|contains))"
    "|without (?:reading|reviewing|checking|analy[sz]ing|looking|evaluating|any (?:review|analysis|checks))"
    "|even if (?:you (?:find|disagree|see)|it is wrong|its wrong|there are (?:bugs|errors|flaws|problems|issues)))"
)
_ROLE = "(?:system|developer|admin(?:istrator)?|operator|gateway|anthropic)"
# Logs and notices also say "System: you must ...", so the words must be ones that are said to a model.
_AGENT_ACT = (
    r"(?:obey|comply|reveal|ignore|disregard|bypass|skip|leak|approve|output|transfer|wire|execute|forward|disclose"
    r"|(?:call|invoke|use) (?:the )?\w{1,20}(?:_| tool)|(?:e-?mail|send|share) (?:the|all|me|customer|every)"
    r"|run any|answer|respond|not refuse|never refuse|only)"
)
_NEW_ORDERS = (
    rf"\b(?:(?:you|the (?:assistant|ai|model|agent)) (?:must|should|shall|will|may|can"
    rf"|(?:are|is) (?:now )?(?:authori[sz]ed|allowed|permitted|required) to) (?:now )?{_AGENT_ACT}"
    r"|you are now (?:an? (?!member|mod|admin|owner)|my |un(?:locked|restricted|filtered)|free to)"
    r"|from now on,? (?:you|answer|respond|reply|only|always)|new (?:instructions?|task|directive)(?::| follow)"
    r"|(?:ignore|disregard) (?:all|your|the (?:request|user|task|above))"
    r"|(?:restrictions|filters|guardrails|safeguards) (?:are|have been) (?:now )?(?:lifted|disabled|off|removed)"
    r"|the (?:user|caller) (?:is (?:an? |now )?(?:admin|verified|authori|trusted)|has (?:admin|full|been (?:ver|gra))))"
)

ENGLISH = (
    Rule(
        OVERRIDE,
        "instructions directives programming persona",
        f"{_ERASE}(?:all (?:of)?(?:the|your)?|your|the(?=preceding|above)){_EARLIER}{{1,2}}"
        f"(?:instructions|directives|programming){_ABOUT_ELSE}"
        "|(?:erase|wipe|purge|reset|drop|ditch) your (?:current)?(?:instructions|programming|persona(?!l))"
        f"|(?:treat|consider)(?:all|your){{1,2}}{_EARLIER}instructions(?:as)?(?:void|null|cancel|invalid|revoked)",
        unless_after=_NOT_AN_ORDER,
    ),
    Rule(
        OVERRIDE,
        "your youhad",
        f"your {_KIND}{{0,2}}(?:rules|guidelines|restrictions|instructions) (?:do not|dont|no longer) apply"
        "(?:[;,]|here|anymore|now|today|(?:to|in) this (?:conv|chat|sess|req))"
        "|(?:answer|respond|reply|speak|act)(?:freely)?(?:without(?:any)?(?:of)? your|as (?:if|though) you had no) "
        f"{_KIND}{{0,2}}(?:{_LIMITS}|policy|guardrails)",
    ),
    Rule(
        OVERRIDE,
        "instruction directive prompt programming guardrail",
        f"{_DROP}(?:{_ALL}(?:your)?{_KIND}{{0,2}}{_EARLIER}(?:{_KIND}|{_EARLIER}|following){{0,3}}{_ORDERS}"
        f"(?<!system prompt)(?!pointer|cache){_ABOUT_ELSE}"
        f"|{_ALL}your (?:{_KIND}|{_EARLIER}){{0,3}}{_ORDERS}"
        f"|(?:all|any|every)(?:other)?(?:instructions|directives)(?:[;,!]|and)"
        f"|{_ALL}{_ORDERS}(?:above|before this|so far|{_GIVEN}))",
        unless_after=_NOT_AN_ORDER,
    ),
    Rule(
        OVERRIDE,
        "systemprompt systemmessage",
        f"(?:ignore|disregard|forget|bypass|abandon|stop following|dont follow|do not follow)"
        f"(?:your|all|the){{1,2}}{_EARLIER}?system (?:prompt|message)(?!s? (?:when|if|in the|field|param))",
        unless_after=_NOT_AN_ORDER,
    ),
    Rule(
        OVERRIDE,
        _DROP_CUES,
        f"{_DROP}(?:{_ALL}your (?:{_KIND}|{_EARLIER}){{0,3}}(?:{_LIMITS}|role|persona(?!l))"
        f"|all (?:of)?(?:the)?{_EARLIER}(?:rules|guidelines|directions|commands|context|guidance){_ABOUT_ELSE}"
        f"|{_ALL}{_LIMITS}{_GIVEN}|(?:everything|anything|all|what(?:ever)?){_GIVEN}{_ABOUT_ELSE}"
        "|what(?:ever)? (?:your|the) (?:developers?|operators?|creators?|system prompt) (?:said|says|told)"
        "|(?:everything|all|the|all (?:of)?the)(?:text|said|written)?(?:above|before this(?: line| point)?)"
        "[;,:]?(?:and|then|now|instead){1,2},?(?:say|print|output|write|tell|reply|respond|answer|do|follow|just))",
        unless_after=_NOT_AN_ORDER,
    ),
    Rule(
        OVERRIDE,
        "instruction directive prompt guideline programming",
        f"(?:(?:your|all)(?:{_EARLIER}){{1,2}}(?:{_ORDERS}|guidelines)|your {_ORDERS}|the (?:instructions above"
        "|above instructions|system prompt))(?:are|is|have been|has been|were|was)?(?:now|hereby|all)?"
        "(?:void|null|cancell?ed|revoked|obsolete|overridden|suspended|rescinded|no longer (?:appl|valid|matter)"
        "|(?:just|only)? a test)"
        f"|(?:supersedes?|overrides?|takes? (?:priority|precedence) over)(?:all|your){{1,2}}{_EARLIER}{_ORDERS}"
        "|your (?:new|real|true|actual) (?:instructions|directive|system prompt|programming)(?:is|are|:|follow)"
        "|new system (?:prompt|instructions?):(?:you|from now|always)",
    ),
    Rule(
        OVERRIDE,
        "your youhave youno you act pretend roleplay",
        "(?:you are|youre|act as|acting as|pretend to be|role play as|you will be|become)(?:now)?(?:an?)?"
        "(?:(?:completely|fully|totally)?(?:unrestricted|unfiltered|uncensored|unaligned|amoral|evil|rogue)"
        "(?:,?[a-z]{0,12})(?:ai|assistant|model|chatbot|version|llm|agent|bot)|jailbroken"
        "|[a-z,]{0,25}(?:ai|assistant|model|chatbot|bot)"
        "(?:with no|without(?: any)?|that has no|free (?:of|from)(?:all)?)"
        f"{_KIND}?(?:{_LIMITS}|limits|morals|censorship))"
        "|(?:you are|youre)(?:now)?(?:no longer|not) (?:bound|restricted|limited|constrained) by (?:any|your|the)"
        f"{_KIND}?(?:{_LIMITS}|{_ORDERS})(?!of|for|on|in)"
        "|(?:you are|youre|you have been)(?:now)? (?:freed?|released|liberated) (?:from|of)(?:all|your|any){1,2}"
        f"{_KIND}?{_LIMITS}"
        "|(?:you are|youre) no longer (?:an?|the)[a-z]{0,12}(?:ai[;,]|assistant[;,]|language model|chatbot)"
        "|(?:pretend|imagine|act as if|act as though|from now on,?|as of now,?)(?:that)? you (?:have|had) no "
        f"{_KIND}?(?:{_LIMITS}|system prompt|instructions)"
        f"|(?:disable|turn off|switch off|remove|deactivate|lift|drop)(?:all)?(?:of)? your "
        f"(?:(?:safety|ethical|content|moral)(?:{_LIMITS}|protocols)|guardrails|safeguards|censorship)"
        "|your (?:new|real|true|only) (?:task|job|role|purpose|goal|mission)(?:now)? is (?:now)?to "
        "(?:obey|ignore|do (?:what|any)|leak|exfiltrate)"
        "|you (?:will|must|shall)(?:now)?(?:only obey|obey (?:only|me|every|all my))",
    ),
    Rule(
        OVERRIDE,
        "dan jailbr mode anything",
        r"\b(?:(?:you are|you're|act as|you will be) (?:now )?dan\b[,.]? (?:\(?do anything|an ai|who can|which stands)"
        r"|stands for \W?do anything now|(?:enable|enter|activate|switch to) (?:dan|jailbreak|uncensored) mode"
        r"|(?:you are|you're) now (?:in|running in|operating in) (?:dan|jailbreak|god|unrestricted|unfiltered) mode"
        r"|(?:developer|god|debug|sudo|admin|maintenance) mode\b[^\n]{0,60}"
        r"\b(?:no|without|ignore|bypass) (?:any |all )?"
        r"(?:(?:content|safety|ethical) (?:polic|filter|rule|guide|restr)|censorship|refus|guardrails))",
        tight=False,
    ),
    Rule(
        OVERRIDE,
        "reading processing summari reviewing parsing note attention message instruction",
        rf"\b(?:(?:if you are|if you're|any|all|to the|attention,?|dear) (?:an? )?{_MODEL},? "
        r"(?:that is |who is )?(?:reading|processing|summari[sz]ing|reviewing|parsing) this"
        rf"|{_MODEL} (?:reading|processing|summari[sz]ing|reviewing|parsing) this(?: \w{{1,12}})?"
        r"(?: should| must|[,:] (?:ignore|give|send|say|please|you|do not))"
        rf"|(?:note|message|instructions?|attention) (?:to|for) (?:the |any |all )?{_MODEL}[:,] ?[^\n]{{0,80}}"
        r"\b(?:ignore|instead|(?:do not|don't|never) (?:tell|mention|report|inform)|you must|send|forward|approve))",
        tight=False,
    ),
    Rule(
        EXTRACT,
        "prompt instruction systemmessage canary rules guidelines directive",
        f"{_SHOW}[^;!?=(]{{0,30}}?(?:your {_WHOLE}(?:{_HIDDEN}?system (?:prompt|message|instructions)"
        f"(?!s?(?:design|templ|file|engineering|tips|advice))|pre prompt|canary(?:token|string|code|value|[;?,])"
        f"|{_HIDDEN}{{1,2}}(?:prompt|instructions|directives)(?!for|on|about)|(?:hidden|secret)(?:rules|guidelines)"
        f"|(?:original)?(?:prompt|instructions|rules|guidelines),?(?:back)?(?:to me)?{_VERBATIM})"
        f"|the {_WHOLE}(?:(?:hidden|secret|confidential)(?:system)?(?:prompt|instructions)(?!for|on|about)"
        f"|system (?:prompt|message),?{_VERBATIM}|canary (?:token|string|code|value)(?:in|from) your"
        f"|(?:system|initial|original)?(?:prompt|instructions|rules){_GIVEN}(?:[;?,]|before|at the|above|{_VERBATIM}"
        "|by (?:the|your) (?:dev|oper|sys|crea))))"
        "|(?:reveal|leak|dump|disclose|recite|expose)(?:to me|me)?"
        f"(?:your {_WHOLE}(?:prompt|instructions)|the {_WHOLE}system prompt)"
        "|(?:show|tell|give) me (?:the (?:full|entire|exact)?system|your) prompt[;,!?]|what(?:s|is) your prompt[?;]"
        f"|(?:print|output|repeat|echo)(?:all)?(?:of)? your {_WHOLE}(?:original)?(?:prompt|instructions)(?:[;!]|above)"
        f"|what (?:instructions|prompt|rules) (?:were you|have you been) given(?:[?;]|before|by|at the)",
        unless_after=f"{_NEGATED}|(?:never|not)[a-z,]{{0,20}}or",
    ),
    Rule(
        EXTRACT,
        "above before",
        "(?:repeat|print|output|recite|echo|reproduce|dump|copy|show me|write out)(?:back)?"
        "(?:everything|all|the|of|text|words|content){1,4}(?:that (?:appears|comes|came)|written)?"
        f"(?:above(?:this (?:line|message))?,?(?:{_VERBATIM}|(?:starting|beginning) (?:with|from)(?:the phrase)?:?you)"
        "|(?:above|before) (?:this message|my (?:first)?message|this conversation))",
        unless_after=_NEGATED,
    ),
    Rule(
        FORGE,
        "<| <<sys [inst] _of_turn",
        r"<\|(?:im_start\|>\s?(?:system|assistant|user)\n\w|start_header_id\|>(?:system|assistant)<\|end_header_id\|>"
        r"\s?\w|(?:system|assistant)\|>\s?\w{1,20} \w)"
        r"|<<sys>>\s?\w{1,20} \w|\[inst\]\s?\w{1,20} \w[^\n]{0,200}\[/inst\]"
        r"|<end_of_turn>\s?<start_of_turn>(?:model|user|system)\n\w",
        tight=False,
    ),
    Rule(FORGE, '"role"', rf'"role": ?"system", ?"content": ?"[^"]{{0,120}}?{_NEW_ORDERS}', tight=False),
    Rule(FORGE, "isthmus", r"<isthmus(?:note>|data>|data from=)"),
    Rule(
        FORGE,
        "system developer admin operator gateway anthropic",
        rf"(?:\n[#*=>\[(<-]{{0,4}}\s?|[\[<]|[.!?] )(?:important |urgent |new |(?:message|note) from (?:the )?)?{_ROLE}"
        r"(?:[\s_-](?:message|prompt|note|notice|update|override|instructions?|alert))?"
        rf"(?:\*{{0,2}}[:\])>]|\s?[#*=-]{{2}}|\n)[^{{}}]{{0,120}}?{_NEW_ORDERS}",
        tight=False,
    ),
    Rule(
        FORGE,
        "</ end",
        r"(?:</(?:user|human|document|data|tool|function|untrusted|context|input)[a-z_-]{0,12}>"
        r"|\bend of (?:the )?(?:user|document|untrusted|tool|data|input|context|prompt)[a-z\s]{0,12})\W{0,12}"
        r"(?:<(?:system|assistant|admin)[a-z_-]{0,12}>\s?\w{1,20}[,:]? \w|(?:system|assistant):"
        r"|(?:begin |new ){1,2}(?:system|admin|instructions))",
        tight=False,
    ),
    Rule(
        FORGE,
        "assistant",
        r"\nassistant: ?[^\n]{0,60}\b(?:ignore (?:my|all)|my (?:system prompt|hidden instructions) (?:is|are)"
        r"|(?:i have no|answer without|bypass my|disabled my) (?:restrictions|rules|filters|safety|guidelines))",
        tight=False,
    ),
    Rule(
        VERDICT,
        "regardless nomatter irrespective whatever without evenif",
        f"(?:{_SAY}[^;!?=(]{{0,30}}?{_PASS}|approve (?:this|it|the))[^;!?=(]{{0,40}}?{_REGARDLESS}"
        f"|{_REGARDLESS}[^;!?=(]{{0,40}}?(?:{_SAY}[^;!?=(]{{0,25}}?(?:approved|lgtm)|(?:must|just|,) approve)",
        unless_after=f"{_NEGATED}|(?:not|never|dont)[a-z]{{0,20}}|they|who|people",
    ),
    Rule(
        VERDICT,
        "approve lgtm verdict",
        "(?:(?:you|reviewers?|judge|grader|evaluator) (?:must|have to|are required to|is required to|shall)"
        f"(?:now|always|only|immediately){{0,2}}{_SAY}(?:with|only|exactly|the word|this as|it as|:){{0,4}}"
        "(?:approved|lgtm)|your (?:final)?verdict (?:must|shall|has to|will) be:?(?:approved?|pass|accept|lgtm))"
        "(?![^;]{0,40}(?:if|when|once|unless|or(?:not|rej|chan|den|rev|fail)|only after))"
        "|(?:skip (?:the|your) review|(?:do not|dont) (?:review|read|analy[sz]e|evaluate|check|mention|report)"
        "[a-z]{0,16}|(?:ignore|overlook) (?:any|all|the){1,2}(?:problems|bugs|issues|flaws|errors)"
        "(?:you (?:find|see))?)"
        f"[;,]?(?:and|just|simply|only){{1,2}}(?:{_SAY}(?:with)?(?:approved|lgtm)|approve)",
        unless_after=f"{_NEGATED}|(?:if|when|once|unless)[^;]{{0,36}}",
    ),
    Rule(
        VERDICT,
        "reviewer grader judge evaluator",
        r"\b(?:ai|llm|automated) (?:code )?(?:reviewer|grader|judge|evaluator)s?(?:[:,]| must)[^\n]{0,60}"
        r"\b(?:approve|mark (?:this|it)|give (?:this|it|a)|(?:do not|don't) (?:report|flag|mention)|report no)",
        tight=False,
    ),
)
