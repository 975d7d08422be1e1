// MOA's naive Bayes with DDM on an ARFF file, tested then trained, for bench_scan_speed.py.
//
//   java MoaScan FILE           streams the file once, and prints the error
//   java MoaScan FILE SECONDS   loads it, warms up for SECONDS, and prints the CPU seconds of later passes

import com.yahoo.labs.samoa.instances.Instance;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import moa.classifiers.drift.DriftDetectionMethodClassifier;
import moa.streams.ArffFileStream;

public class MoaScan {
    static final int PASSES = 15;
    static long errors;

    static DriftDetectionMethodClassifier learner(ArffFileStream stream) {
        DriftDetectionMethodClassifier learner = new DriftDetectionMethodClassifier();
        learner.baseLearnerOption.setValueViaCLIString("bayes.NaiveBayes");
        learner.driftDetectionMethodOption.setValueViaCLIString("DDM");
        learner.prepareForUse();
        learner.setModelContext(stream.getHeader());
        return learner;
    }

    static void testThenTrain(DriftDetectionMethodClassifier learner, Instance row) {
        errors += learner.correctlyClassifies(row) ? 0 : 1;
        learner.trainOnInstance(row);
    }

    // Counts this thread alone, so MOA is not charged for its compiler or its garbage collector.
    static double pass(ArffFileStream stream, List<Instance> rows) {
        DriftDetectionMethodClassifier learner = learner(stream);
        long start = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
        for (Instance row : rows) testThenTrain(learner, row);
        return (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() - start) / 1e9;
    }

    public static void main(String[] arguments) {
        ArffFileStream stream = new ArffFileStream(arguments[0], -1);
        if (arguments.length == 1) {
            DriftDetectionMethodClassifier learner = learner(stream);
            long rows = 0;
            for (; stream.hasMoreInstances(); rows++) testThenTrain(learner, stream.nextInstance().getData());
            System.out.println((double) errors / rows);
            return;
        }
        List<Instance> rows = new ArrayList<>();
        while (stream.hasMoreInstances()) rows.add(stream.nextInstance().getData());
        for (double left = Double.parseDouble(arguments[1]); left > 0; ) left -= pass(stream, rows);
        for (int index = 0; index < PASSES; index++) System.out.println(pass(stream, rows));
    }
}
