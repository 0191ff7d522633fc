"""The archive and its two peers behind one interface: ten hits with snippets, at a cutoff."""

import re
import sqlite3
from datetime import datetime

from backsearch._text.terms import _STOP_WORDS
from backsearch.archive import Archive


def keywords(query):
    """The peers get the archive's stop list, so that all three look up the same words."""
    words = re.findall(r"[a-z0-9]+", query.lower())
    return sorted(set(words) - _STOP_WORDS) or words


class Ours:
    def __init__(self, folder, hybrid=False, **options):
        self.options = options
        self.archive = Archive(folder / "archive.db", hybrid=hybrid)

    def add(self, captures):
        self.archive.add(captures)

    def search(self, query, cutoff):
        return [hit.url for hit in self.archive.search(query, as_of=cutoff, k=10, **self.options).hits]


class Fts5:
    def __init__(self, folder):
        self.db = sqlite3.connect(folder / "fts5.db")
        self.db.executescript("""
            CREATE TABLE IF NOT EXISTS dates (id INTEGER PRIMARY KEY, url TEXT, crawled TEXT);
            CREATE VIRTUAL TABLE IF NOT EXISTS pages USING fts5(title, text, tokenize='porter unicode61')""")

    def add(self, captures):
        with self.db:
            for number, capture in enumerate(captures):
                row = {**capture, "id": number}
                self.db.execute("INSERT INTO dates VALUES (:id, :url, :crawl_date)", row)
                self.db.execute("INSERT INTO pages (rowid, title, text) VALUES (:id, :title, :text)", row)

    def search(self, query, cutoff):
        rows = self.db.execute(
            """SELECT url, title, snippet(pages, 1, '', '', '', 64) FROM pages CROSS JOIN dates
            ON id = pages.rowid WHERE pages MATCH ? AND crawled <= ? ORDER BY rank LIMIT 10""",
            (" OR ".join(f'"{word}"' for word in keywords(query)), cutoff),
        )
        return [row[0] for row in rows]


class Tantivy:
    def __init__(self, folder):
        import tantivy

        builder = tantivy.SchemaBuilder()
        builder.add_text_field("url", stored=True, tokenizer_name="raw")
        builder.add_text_field("text", stored=True, tokenizer_name="en_stem", index_option="freq")
        builder.add_integer_field("crawled", fast=True)
        self.tantivy, self.schema = tantivy, builder.build()
        self.index = tantivy.Index(self.schema, path=str(folder))

    def add(self, captures):
        writer = self.index.writer(num_threads=1)
        for capture in captures:
            text = f"{capture['title']}\n{capture['text']}"
            document = self.tantivy.Document(url=capture["url"], text=text)
            document.add_integer("crawled", seconds(capture["crawl_date"]))
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()
        self.index.reload()

    def search(self, query, cutoff):
        lib, searcher = self.tantivy, self.index.searcher()
        words = self.index.parse_query(" ".join(keywords(query)), ["text"])
        visible = lib.Query.range_query(self.schema, "crawled", lib.FieldType.Integer, 0, seconds(cutoff))
        both = lib.Query.boolean_query([(lib.Occur.Must, words), (lib.Occur.Must, visible)])
        documents = [searcher.doc(address) for _, address in searcher.search(both, 10, count=False).hits]
        snippets = lib.SnippetGenerator.create(searcher, words, self.schema, "text")
        for document in documents:
            snippets.snippet_from_doc(document).fragment()
        return [document["url"][0] for document in documents]


def seconds(instant):
    return int(datetime.fromisoformat(instant).timestamp())


ENGINES = {"backsearch": Ours, "fts5": Fts5, "tantivy": Tantivy}
