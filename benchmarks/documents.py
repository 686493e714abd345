"""Measure the CPU time of parsing and rewriting documents: `python benchmarks/documents.py`.

A string replacement stands in for the model, so every segment is rewritten.
"""

import time

from treeheap.documents import translate_document

TEMPLATES = {
    "po": '#: a.c:{0}\n#, c-format\nmsgid "The file %s number {0} was not saved."\nmsgstr ""\n\n',
    "html": '<p id="x">The <a href="/page/{0}">red dog</a> runs to the <b>park</b> number {0} today.</p>\n',
    "md": "The [red dog](/page/{0}) runs to the **park** number {0} today.\n\n",
    "srt": "{0}\n00:00:01,000 --> 00:00:02,000\nThe dog {0} runs\nto the park.\n\n",
}
SEGMENT_COUNTS = (2500, 10_000)


def replace_articles(texts, _line_numbers):
    return [text.replace("The", "Der") for text in texts]


def main():
    for document_format, template in TEMPLATES.items():
        translate_document(template.format(0), document_format, replace_articles)  # imports the parser
        for segment_count in SEGMENT_COUNTS:
            text = "".join(map(template.format, range(segment_count)))
            start_time = time.process_time()
            translate_document(text, document_format, replace_articles)
            seconds = time.process_time() - start_time
            print(
                f"{document_format:<5}{segment_count:>7,} segments {len(text) / 1e6:5.2f} MB {seconds:6.2f} s"
            )


if __name__ == "__main__":
    main()
