import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.lucene.analysis.*;
import org.apache.lucene.analysis.core.KeywordAnalyzer;
import org.apache.lucene.analysis.custom.CustomAnalyzer;
import org.apache.lucene.analysis.miscellaneous.PerFieldAnalyzerWrapper;
import org.apache.lucene.document.*;
import org.apache.lucene.index.*;
import org.apache.lucene.queryparser.classic.QueryParser;
import org.apache.lucene.search.*;
import org.apache.lucene.store.ByteBuffersDirectory;

/**
 * Indexes documents and runs query strings. A line of input is a command and its arguments, each
 * in Base64, with commas between. "end" finishes a job, and prints the rows that each query found.
 */
public class LuceneDriver {
    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        var job = new ArrayList<List<String>>();
        for (String line; (line = input.readLine()) != null; ) {
            var words = new ArrayList<String>();
            for (String word : line.split(",", -1)) {
                words.add(new String(Base64.getDecoder().decode(word), StandardCharsets.UTF_8));
            }
            job.add(words);
            if (words.get(0).equals("end")) {
                try {
                    System.out.println(run(job));
                } catch (Exception error) {
                    System.out.println(error.toString().replaceAll("\\R", " "));
                }
                job.clear();
            }
        }
    }

    static List<List<Integer>> run(List<List<String>> job) throws Exception {
        var builders = new HashMap<String, CustomAnalyzer.Builder>();
        CustomAnalyzer.Builder builder = null;
        var documents = new ArrayList<Document>();
        var queries = new ArrayList<String>();
        for (var words : job) {
            String[] rest = words.stream().skip(1).toArray(String[]::new);
            String[] settings = words.stream().skip(2).toArray(String[]::new);
            switch (words.get(0)) {
                case "text" -> builders.put(rest[0], builder = CustomAnalyzer.builder());
                case "char_filter" -> builder.addCharFilter(rest[0], settings);
                case "tokenizer" -> builder.withTokenizer(rest[0], settings);
                case "filter" -> builder.addTokenFilter(rest[0], settings);
                case "query" -> queries.add(rest[0]);
                case "document" -> {
                    var document = new Document();
                    for (int i = 0; i < rest.length; i += 2) {
                        document.add(new TextField(rest[i], rest[i + 1], Field.Store.NO));
                    }
                    documents.add(document);
                }
            }
        }
        var analysers = new HashMap<String, Analyzer>();
        for (var entry : builders.entrySet()) analysers.put(entry.getKey(), entry.getValue().build());
        var analyser = new PerFieldAnalyzerWrapper(new KeywordAnalyzer(), analysers);
        var directory = new ByteBuffersDirectory();
        // One segment, so that a document's number is its row.
        var config = new IndexWriterConfig(analyser).setRAMBufferSizeMB(1024);
        try (var writer = new IndexWriter(directory, config)) {
            writer.addDocuments(documents);
        }
        var searcher = new IndexSearcher(DirectoryReader.open(directory));
        var found = new ArrayList<List<Integer>>();
        for (var operator : QueryParser.Operator.values()) {
            var parser = new QueryParser("no such field", analyser);
            parser.setDefaultOperator(operator);
            for (String query : queries) {
                var hits = searcher.search(parser.parse(query), documents.size()).scoreDocs;
                found.add(Arrays.stream(hits).map(hit -> hit.doc).sorted().toList());
            }
        }
        return found;
    }
}
