import java.net.InetSocketAddress;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** Hive's metastore on the loopback address. Its own `main` can only listen on every address. */
public class Metastore {
    public static void main(String[] arguments) throws Exception {
        // Or Hadoop would not find the class below, which is compiled in memory.
        Thread.currentThread().setContextClassLoader(Metastore.class.getClassLoader());
        HiveConf settings = new HiveConf(HiveMetaStore.HMSHandler.class);
        // The tables of locks, which Iceberg takes for a commit, are not created with the others.
        TxnDbUtil.prepDb(settings);
        var handler = RetryingHMSHandler.getProxy(settings, new HiveMetaStore.HMSHandler("tests", settings, false), false);
        var socket = new TServerSocket(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
        new TThreadPoolServer(new TThreadPoolServer.Args(socket).processor(new TSetIpAddressProcessor<>(handler))).serve();
    }

    /** For object stores, whose clients PySpark lacks. To the metastore, every path there is an empty folder. */
    public static class EmptyFolders extends RawLocalFileSystem {
        private URI root;

        @Override public void initialize(URI uri, Configuration settings) { root = uri.resolve("/"); }
        @Override public URI getUri() { return root == null ? super.getUri() : root; }
        @Override public FileStatus getFileStatus(Path path) { return new FileStatus(0, true, 1, 0, 0, path); }
        @Override public FileStatus[] listStatus(Path path) { return new FileStatus[0]; }
    }
}
