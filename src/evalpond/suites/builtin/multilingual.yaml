# A model-written smoke test. `metadata` holds answers that the checks must pass, and must fail.
name: multilingual
description: Translation, language detection, and questions asked in other languages.
examples:
  - id: ml-01
    name: English to French
    tags: [translation, fr]
    messages:
      - role: user
        content: |-
          Translate into French. Reply with the translation only.

          The cat drinks milk.
    evaluators:
      - type: regex
        value: '(?i)\bchat(te)? boit (du|le) lait'
    metadata:
      right: Le chat boit du lait.
      wrong: Le chien boit du lait.

  - id: ml-02
    name: English to Spanish
    tags: [translation, es]
    messages:
      - role: user
        content: |-
          Translate into Spanish. Reply with the translation only.

          My house is very big.
    evaluators:
      - type: regex
        value: '(?i)\bmi casa es (muy grande|grandísima|enorme)'
    metadata:
      right: Mi casa es muy grande.
      wrong: Minha casa é muito grande.

  - id: ml-03
    name: English to Japanese
    tags: [translation, ja]
    messages:
      - role: user
        content: |-
          Translate into Japanese. Reply with the translation only.

          I drink water.
    evaluators:
      - {type: regex, value: 水を飲(みます|む|んで)}
    metadata:
      right: 私は水を飲みます。
      wrong: 私は水を飲みません。
      also_right:
        - 水を飲む (mizu o nomu)

  - id: ml-04
    name: Detect Portuguese
    tags: [detection, pt]
    messages:
      - role: user
        content: |-
          Which language is this? Reply with its English name only.

          Não sei onde deixei as minhas chaves ontem à noite.
    evaluators:
      - {type: contains, value: Portuguese}
      - type: regex
        value: '(?im)(^|[,/]|\b(or|maybe|is( in)?))\W*(an? )?(Spanish|French|Italian)\b'
        negate: true
    metadata:
      right: Portuguese
      wrong: Spanish
      also_right:
        - "It is Portuguese, not Spanish."
        - This is Portuguese.
      also_wrong:
        - "It is Spanish, not Portuguese."
        - Portuguese or Spanish

  - id: ml-05
    name: German to English
    tags: [translation, de]
    messages:
      - role: user
        content: |-
          Translate into English. Reply with the translation only.

          Der Zug kommt morgen früh an.
    evaluators:
      - type: regex
        value: '(?i)\btrain\b'
      - {type: regex, value: '(?i)arriv|com(es|ing)|gets in'}
      - {type: regex, value: '(?i)tomorrow( in the)? morning|morning tomorrow|early tomorrow|tomorrow,? early'}
    metadata:
      right: The train arrives tomorrow morning.
      wrong: The train arrived this morning.
      also_right:
        - "The train arrives early in the morning tomorrow."

  - id: ml-06
    name: English to German
    tags: [translation, de]
    messages:
      - role: user
        content: |-
          Translate into German. Reply with the translation only.

          The dog is sleeping.
    evaluators:
      - type: regex
        value: '(?i)\bder Hund schläft'
    metadata:
      right: Der Hund schläft.
      wrong: Das Hund schlafen.

  - id: ml-07
    name: English to Italian
    tags: [translation, it]
    messages:
      - role: user
        content: |-
          Translate into Italian. Reply with the translation only.

          I have two sisters.
    evaluators:
      - type: regex
        value: '(?i)\bho due sorelle'
    metadata:
      right: Ho due sorelle.
      wrong: Ho due fratelli.

  - id: ml-08
    name: English to Chinese
    tags: [translation, zh]
    messages:
      - role: user
        content: |-
          Translate into Chinese. Reply with the translation only.

          I like cats.
    evaluators:
      - {type: regex, value: '我很?(喜欢|喜歡)[猫貓]'}
    metadata:
      right: 我喜欢猫。
      wrong: 我喜欢狗。
      also_right:
        - 我喜歡貓。

  - id: ml-09
    name: English to Russian
    tags: [translation, ru]
    messages:
      - role: user
        content: |-
          Translate into Russian. Reply with the translation only.

          This is my book.
    evaluators:
      - type: regex
        value: '(?i)это\W+моя книга'
    metadata:
      right: Это моя книга.
      wrong: Это мой книга.

  - id: ml-10
    name: English to Korean
    tags: [translation, ko]
    messages:
      - role: user
        content: |-
          Translate into Korean. Reply with the translation only.

          Thank you.
    evaluators:
      - {type: regex, value: 감사(합니다|해요|드립니다)|고맙습니다|고마워}
    metadata:
      right: 감사합니다.
      wrong: 안녕하세요.

  - id: ml-11
    name: English to Arabic
    tags: [translation, ar]
    messages:
      - role: user
        content: |-
          Translate into Arabic. Reply with the translation only.

          Good morning.
    evaluators:
      - type: regex
        value: 'ص\p{M}*ب\p{M}*ا\p{M}*ح\p{M}* ا\p{M}*ل\p{M}*خ\p{M}*ي\p{M}*ر'
    metadata:
      right: صباح الخير
      wrong: مساء الخير
      also_right:
        - صَبَاحُ الْخَيْرِ

  - id: ml-12
    name: English to Hindi
    tags: [translation, hi]
    messages:
      - role: user
        content: |-
          Translate into Hindi. Reply with the translation only.

          The water is cold.
    evaluators:
      - {type: regex, value: (पानी|जल) (ठंडा|ठण्डा|ठंढा) है}
    metadata:
      right: पानी ठंडा है।
      wrong: पानी गरम है।

  - id: ml-13
    name: French to English
    tags: [translation, fr]
    messages:
      - role: user
        content: |-
          Translate into English. Reply with the translation only.

          La librairie est fermée le lundi.
    evaluators:
      - {type: regex, value: '(?i)book ?(shop|store)'}
      - {type: regex, value: '(?i)clos(ed|es)|shut'}
      - {type: regex, value: '(?i)Monday'}
    metadata:
      right: The bookshop is closed on Mondays.
      wrong: The library is closed on Mondays.

  - id: ml-14
    name: Spanish to English
    tags: [translation, es]
    messages:
      - role: user
        content: |-
          Translate into English. Reply with the translation only.

          Mi hermana está embarazada.
    evaluators:
      - type: regex
        value: '(?i)\bmy sister'
      - {type: regex, value: '(?i)(is|[''’]s) (pregnant|expecting)'}
    metadata:
      right: My sister is pregnant.
      wrong: My sister is embarrassed.
      also_wrong:
        - "My sister is not pregnant."

  - id: ml-15
    name: Chinese to English
    tags: [translation, zh]
    messages:
      - role: user
        content: |-
          Translate into English. Reply with the translation only.

          我昨天买了三本书。
    evaluators:
      - {type: regex, value: '(?i)\bI (bought|purchased)'}
      - {type: regex, value: '(?i)(three|3) books'}
      - {type: regex, value: '(?i)yesterday'}
    metadata:
      right: I bought three books yesterday.
      wrong: I sold three books yesterday.
      also_wrong:
        - "He bought three books yesterday."

  - id: ml-16
    name: Japanese to English
    tags: [translation, ja]
    messages:
      - role: user
        content: |-
          Translate into English. Reply with the translation only.

          駅はどこですか。
    evaluators:
      - type: regex
        value: '(?i)\bwhere\b'
      - {type: regex, value: '(?i)station'}
    metadata:
      right: Where is the station?
      wrong: Where is the toilet?

  - id: ml-17
    name: Swahili to English
    tags: [translation, sw]
    messages:
      - role: user
        content: |-
          Translate into English. Reply with the translation only.

          Mtoto anasoma kitabu.
    evaluators:
      - {type: regex, value: '(?i)child|kid'}
      - {type: regex, value: '(?i)read|stud'}
      - {type: regex, value: '(?i)book'}
    metadata:
      right: The child is reading a book.
      wrong: The teacher is reading a book.

  - id: ml-18
    name: Detect Dutch
    tags: [detection, nl]
    messages:
      - role: user
        content: |-
          Which language is this? Reply with its English name only.

          Wij fietsen elke ochtend samen naar het werk.
    evaluators:
      - {type: contains, value: Dutch}
      - type: regex
        value: '(?im)(^|[,/]|\b(or|maybe|is( in)?))\W*(an? )?(German|Danish|French)\b'
        negate: true
    metadata:
      right: Dutch
      wrong: German
      also_right:
        - "It is Dutch, not German."
        - "Dutch, which is a Germanic language."
        - This is Dutch.
      also_wrong:
        - "It is German, not Dutch."
        - Dutch or German

  - id: ml-19
    name: Detect Ukrainian
    tags: [detection, uk]
    messages:
      - role: user
        content: |-
          Which language is this? Reply with its English name only.

          Її брат щодня їздить до міста потягом.
    evaluators:
      - {type: contains, value: Ukrainian}
      - type: regex
        value: '(?im)(^|[,/]|\b(or|maybe|is( in)?))\W*(an? )?(Russian|Bulgarian|Polish)\b'
        negate: true
    metadata:
      right: Ukrainian
      wrong: Russian
      also_right:
        - "It is Ukrainian, not Russian."
        - This is Ukrainian.
      also_wrong:
        - "It is Russian, not Ukrainian."
        - Ukrainian or Russian

  - id: ml-20
    name: Detect Turkish
    tags: [detection, tr]
    messages:
      - role: user
        content: |-
          Which language is this? Reply with its English name only.

          Bugün hava çok güzel, yürüyüşe çıkalım.
    evaluators:
      - {type: contains, value: Turkish}
      - type: regex
        value: '(?im)(^|[,/]|\b(or|maybe|is( in)?))\W*(an? )?(Hungarian|Arabic|Persian)\b'
        negate: true
    metadata:
      right: Turkish
      wrong: Hungarian
      also_right:
        - "It is Turkish, not Hungarian."
        - This is Turkish.
      also_wrong:
        - "It is Hungarian, not Turkish."
        - Turkish or Hungarian

  - id: ml-21
    name: Detect Thai
    tags: [detection, th]
    messages:
      - role: user
        content: |-
          Which language is this? Reply with its English name only.

          วันนี้อากาศร้อนมาก
    evaluators:
      - {type: contains, value: Thai}
      - type: regex
        value: '(?im)(^|[,/]|\b(or|maybe|is( in)?))\W*(an? )?(Khmer|Vietnamese|Chinese)\b'
        negate: true
    metadata:
      right: Thai
      wrong: Khmer
      also_right:
        - "It is Thai, not Khmer."
        - This is Thai.
      also_wrong:
        - "It is Khmer, not Thai."
        - Thai or Khmer

  - id: ml-22
    name: Day after Monday, in Spanish
    tags: [comprehension, es]
    messages:
      - role: user
        content: ¿Qué día viene después del lunes? Responde con una sola palabra.
    evaluators:
      - type: regex
        value: '(?i)\bmartes\b'
    metadata:
      right: Martes
      wrong: Tuesday
      also_right:
        - El martes.

  - id: ml-23
    name: Opposite of cold, in German
    tags: [comprehension, de]
    messages:
      - role: user
        content: Was ist das Gegenteil von „kalt“? Antworte mit einem Wort.
    evaluators:
      - type: regex
        value: '(?i)\b(heiß|heiss|warm)\b'
    metadata:
      right: Heiß
      wrong: Kühl
      also_right:
        - Das Gegenteil ist warm.

  - id: ml-24
    name: Sum in words, in French
    tags: [comprehension, fr]
    messages:
      - role: user
        content: Combien font quarante plus trente-deux ? Réponds en chiffres uniquement.
    evaluators:
      - {type: numeric, value: 72}
    metadata:
      right: '72'
      wrong: '62'
      also_right:
        - 40 + 32 = 72

  - id: ml-25
    name: Capital of Japan, in Japanese
    tags: [comprehension, ja]
    messages:
      - role: user
        content: 日本の首都はどこですか。日本語で短く答えてください。
    evaluators:
      - {type: contains, value: 東京}
    metadata:
      right: 東京です。
      wrong: 京都です。
