import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.StringJoiner;
import weka.classifiers.rules.JRip;
import weka.core.Instance;
import weka.core.Instances;
import weka.core.Version;
import weka.core.converters.ConverterUtils.DataSource;

/** Times JRip on FOLDER/train.arff. It speaks the protocol of benchmarks/speed/worker.py. */
public class WekaDriver {
    static final int WARM_UP_ROWS = 1000;

    public static void main(String[] arguments) throws Exception {
        Instances train = read(arguments[0] + "/train.arff");
        Instances test = read(arguments[0] + "/test.arff");
        JRip model = new JRip();
        model.buildClassifier(new Instances(train, 0, Math.min(WARM_UP_ROWS, train.size())));
        System.out.println("\"ready\"");

        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in));
        while ("run".equals(orders.readLine())) {
            model = new JRip();
            long start = System.nanoTime();
            model.buildClassifier(train);
            System.out.println((System.nanoTime() - start) / 1e9);
        }
        StringJoiner predictions = new StringJoiner("\", \"", "[\"", "\"]");
        for (Instance row : test) {
            predictions.add(test.classAttribute().value((int) model.classifyInstance(row)));
        }
        System.out.println(
            "{\"version\": \"Weka " + Version.VERSION + "\", \"size\": "
                + (model.getRuleset().size() - 1) + ", \"predictions\": " + predictions + "}");
    }

    static Instances read(String path) throws Exception {
        Instances rows = DataSource.read(path);
        rows.setClassIndex(rows.numAttributes() - 1);
        return rows;
    }
}
