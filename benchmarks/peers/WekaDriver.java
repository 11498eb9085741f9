import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.StringJoiner;
import java.util.regex.Pattern;
import weka.classifiers.AbstractClassifier;
import weka.classifiers.Classifier;
import weka.core.AdditionalMeasureProducer;
import weka.core.Instance;
import weka.core.Instances;
import weka.core.Version;
import weka.core.converters.ConverterUtils.DataSource;

/** Times LEARNER on FOLDER/train.arff. It speaks the protocol of benchmarks/speed/worker.py. */
public class WekaDriver {
    static final int WARM_UP_ROWS = 1000;
    /** What ends a condition where JRip, or PART, prints its rules. */
    static final Pattern CONDITION =
        Pattern.compile("\\) (and|=>) | AND$|^[^:\\n]+: .* \\([\\d./]+\\)$", Pattern.MULTILINE);

    public static void main(String[] arguments) throws Exception {
        Instances train = read(arguments[1] + "/train.arff");
        Instances test = read(arguments[1] + "/test.arff");
        String learner = "weka.classifiers.rules." + arguments[0];
        Classifier model = AbstractClassifier.forName(learner, null);
        model.buildClassifier(new Instances(train, 0, Math.min(WARM_UP_ROWS, train.size())));
        System.out.println("\"ready\"");

        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in));
        while ("run".equals(orders.readLine())) {
            model = AbstractClassifier.forName(learner, null);
            long start = System.nanoTime();
            model.buildClassifier(train);
            System.out.println((System.nanoTime() - start) / 1e9);
        }
        StringJoiner predictions = new StringJoiner("\", \"", "[\"", "\"]");
        for (Instance row : test) {
            predictions.add(test.classAttribute().value((int) model.classifyInstance(row)));
        }
        int size = (int) ((AdditionalMeasureProducer) model).getMeasure("measureNumRules") - 1;
        System.out.println(
            "{\"version\": \"Weka " + Version.VERSION + "\", \"size\": " + size
                + ", \"conditions\": " + CONDITION.matcher(model.toString()).results().count()
                + ", \"predictions\": " + predictions + "}");
    }

    static Instances read(String path) throws Exception {
        Instances rows = DataSource.read(path);
        rows.setClassIndex(rows.numAttributes() - 1);
        return rows;
    }
}
